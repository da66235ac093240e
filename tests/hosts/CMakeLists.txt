include(onnxruntime.cmake)
include(xla.cmake)
