// A model that MIGraphX has compiled, through its C API.
#pragma once

#include <migraphx/migraphx.h>

#include <memory>
#include <string>
#include <vector>

#include "rig.hpp"

namespace test::libraries {

/// It has one input, "x", and one output. It belongs to the device that is current when it is made.
class MigraphxProgram {
 public:
  explicit MigraphxProgram(const std::string& onnx) {
    const auto parsing = make(migraphx_onnx_options_destroy, migraphx_onnx_options_create);
    program_ =
        make(migraphx_program_destroy, migraphx_parse_onnx_buffer, onnx.data(), onnx.size(), parsing.get());
    const auto target = make(migraphx_target_destroy, migraphx_target_create, "gpu");
    const auto compiling = make(migraphx_compile_options_destroy, migraphx_compile_options_create);
    must(migraphx_program_compile(program_.get(), target.get(), compiling.get()));

    shapes_ = make(migraphx_program_parameter_shapes_destroy, migraphx_program_get_parameter_shapes,
                   program_.get());
    std::size_t count = 0;
    must(migraphx_program_parameter_shapes_size(&count, shapes_.get()));
    names_.resize(count);
    must(migraphx_program_parameter_shapes_names(names_.data(), shapes_.get()));
  }

  /// MIGraphX runs the model on a stream of its own, which it orders with `stream` by two events.
  sg::Status run_async(hipStream_t stream, const Tensors& tensors) const {
    const auto parameters = make(migraphx_program_parameters_destroy, migraphx_program_parameters_create);
    for (const char* name : names_) {
      const_migraphx_shape_t shape = nullptr;
      must(migraphx_program_parameter_shapes_get(&shape, shapes_.get(), name));
      void* const data = std::string{name} == "x" ? tensors.x.data() : tensors.y.data();
      const auto argument = make(migraphx_argument_destroy, migraphx_argument_create, shape, data);
      must(migraphx_program_parameters_add(parameters.get(), name, argument.get()));
    }
    migraphx_arguments_t results = nullptr;
    STREAMGUARD_TRY(returned(
        migraphx_program_run_async(&results, program_.get(), parameters.get(), stream, "ihipStream_t")));
    return returned(migraphx_arguments_destroy(results));
  }

 private:
  template <class Object, class Create, class... Arguments>
  static std::shared_ptr<Object> make(migraphx_status (*destroy)(Object*), Create create,
                                      Arguments... arguments) {
    Object* made = nullptr;
    must(create(&made, arguments...));
    return {made, destroy};
  }

  std::shared_ptr<migraphx_program> program_;
  std::shared_ptr<migraphx_program_parameter_shapes> shapes_;
  std::vector<const char*> names_;  // They point into shapes_.
};

}  // namespace test::libraries
