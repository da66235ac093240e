#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <new>
#include <utility>

#include "streamguard/core/status.hpp"

#if ORT_API_VERSION < 24
#error "streamguard needs the headers of ONNX Runtime 1.24 or later"
#endif

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// What a hook returns: null for success, or else a new OrtStatus with `status.message()`.
[[nodiscard]] inline OrtStatus* to_ort(const OrtApi& api, const Status& status) noexcept {
  switch (status.code()) {
    case Errc::ok:
      return nullptr;
    case Errc::invalid_argument:
    case Errc::invalid_option:
    case Errc::invalid_stream:
    case Errc::no_such_device:
    case Errc::wrong_device:
      return api.CreateStatus(ORT_INVALID_ARGUMENT, status.message().c_str());
    case Errc::unsupported:
      return api.CreateStatus(ORT_NOT_IMPLEMENTED, status.message().c_str());
    default:
      return api.CreateStatus(ORT_EP_FAIL, status.message().c_str());
  }
}

/// The outcome of a call into ONNX Runtime. Releases `status`.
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

namespace detail::plugin {

using ort::from_ort;
using ort::to_ort;

/// An object of ONNX Runtime, and the function that releases it.
template <class T>
using Held = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

/// The end of a hook that gives the host a new object.
template <class T, class Base, class... Args>
OrtStatus* hand_over(const OrtApi& api, Base** made, Args&&... args) noexcept {
  *made = new (std::nothrow) T{std::forward<Args>(args)...};
  return *made ? nullptr : to_ort(api, {Errc::out_of_memory, "the host has no memory left"});
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
