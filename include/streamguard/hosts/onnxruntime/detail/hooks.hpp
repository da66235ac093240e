#pragma once

// What every hook of ONNX Runtime's C interface needs.

#include <cstddef>
#include <memory>
#include <utility>

#include "streamguard/core/result.hpp"
#include "streamguard/ep/detail/option_text.hpp"
#include "streamguard/hosts/onnxruntime/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

using ort::from_ort;
using ort::to_ort;

/// An object of ONNX Runtime, and the function that releases it.
template <class T>
using Held = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

/// Implements a hook whose `work` returns a Status.
template <class Work>
OrtStatus* answer(const OrtApi& api, const Work& work) noexcept {
  return to_ort(api, without_throwing(work));
}

/// Creates an object and gives it to the host, as the last step of a hook.
template <class T, class Base, class... Args>
Status hand_over(Base** made, Args&&... args) {
  *made = new T{std::forward<Args>(args)...};
  return {};
}

/// Returns the answer, or `otherwise` if the query failed. It serves queries that have a safe default.
inline bool value_or(const Result<bool>& asked, bool otherwise) noexcept {
  return asked.has_value() ? *asked : otherwise;
}

inline Held<OrtKeyValuePairs> make_pairs(const OrtApi& api) noexcept {
  OrtKeyValuePairs* pairs = nullptr;
  api.CreateKeyValuePairs(&pairs);
  return {pairs, api.ReleaseKeyValuePairs};
}

/// Copies the pairs into a map. `pairs` may be null.
inline OptionMap read_pairs(const OrtApi& api, const OrtKeyValuePairs* pairs) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  if (pairs) api.GetKeyValuePairs(pairs, &keys, &values, &count);
  OptionMap entries;
  for (std::size_t i = 0; i < count; ++i) entries.emplace(keys[i], values[i]);
  return entries;
}

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
