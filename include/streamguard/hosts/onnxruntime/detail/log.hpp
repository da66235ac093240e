#pragma once

#include <string>

#include "streamguard/hosts/onnxruntime/detail/options.hpp"
#include "streamguard/hosts/onnxruntime/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// One of the host's logs. Without a logger, warnings go to `Runtime::report`.
template <class Runtime>
struct Log {
  const OrtApi& api;
  const OrtLogger* logger;

  void inform(const std::string& text) const noexcept {
    if (logger) write(ORT_LOGGING_LEVEL_INFO, text);
  }

  void warn(const std::string& text) const {
    if (!logger) return Runtime::report({Errc::invalid_option, "warning: " + text});
    write(ORT_LOGGING_LEVEL_WARNING, text);
  }

  void warn_of(const Warnings& warnings) const {
    for (const std::string& warning : warnings) warn(warning);
  }

 private:
  void write(OrtLoggingLevel level, const std::string& text) const noexcept {
    report<Runtime>(ort::from_ort(
        api, api.Logger_LogMessage(logger, level, text.c_str(), ORT_TSTR("streamguard"), 0, "plugin")));
  }
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
