#pragma once

#include <onnxruntime_c_api.h>

#include "streamguard/core/status.hpp"

#if ORT_API_VERSION < 24
#error "streamguard needs the headers of ONNX Runtime 1.24 or later"
#endif

STREAMGUARD_BEGIN_NAMESPACE
/// What a plugin execution provider for ONNX Runtime is built from.
namespace ort {

/// Converts a Status to what a hook returns: null for success, or else a new OrtStatus with
/// `status.message()`.
[[nodiscard]] inline OrtStatus* to_ort(const OrtApi& api, const Status& status) noexcept {
  OrtErrorCode code = ORT_EP_FAIL;
  switch (status.code()) {
    case Errc::ok:
      return nullptr;
    case Errc::invalid_argument:
    case Errc::invalid_option:
    case Errc::invalid_stream:
    case Errc::no_such_device:
    case Errc::wrong_device:
      code = ORT_INVALID_ARGUMENT;
      break;
    case Errc::unsupported:
      code = ORT_NOT_IMPLEMENTED;
      break;
    default:
      break;
  }
  OrtStatus* made = nullptr;
  const Status worded = detail::without_throwing([&] {
    made = api.CreateStatus(code, status.message().c_str());
    return Status{};
  });
  return worded.ok() ? made : api.CreateStatus(code, "the host is out of memory");
}

/// Converts the outcome of a call into ONNX Runtime, and releases `status`.
inline Status from_ort(const OrtApi& api, OrtStatus* status) noexcept {
  if (!status) return {};
  const OrtErrorCode code = api.GetErrorCode(status);
  Errc category = Errc::runtime_error;
  if (code == ORT_INVALID_ARGUMENT) category = Errc::invalid_argument;
  if (code == ORT_NOT_IMPLEMENTED) category = Errc::unsupported;
  Status result{category, api.GetErrorMessage(status)};
  api.ReleaseStatus(status);
  return result;
}

}  // namespace ort
STREAMGUARD_END_NAMESPACE
