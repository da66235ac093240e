#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/core/result.hpp"
#include "streamguard/core/types.hpp"
#include "streamguard/ep/detail/option_text.hpp"
#include "streamguard/ep/option_map.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// What `has_user_compute_stream` means when it is on and the address is 0 or absent. PyTorch gives 0 for its
/// default stream, so this case occurs in practice.
enum class NullStreamPolicy {
  /// The provider uses its own streams, as ONNX Runtime's built-in CUDA provider does, but gives a warning.
  own_streams,
  borrow,  ///< The provider runs on the device's null stream.
  refuse,  ///< Parsing fails with `invalid_option`.
};

/// How ProviderOptions::parse reads a framework's text.
struct ParseOptions {
  std::string prefix{};  ///< The text in front of every key, as in "ep.myep.".
  NullStreamPolicy null_stream = NullStreamPolicy::own_streams;  ///< What address 0 means with the flag on.
};

/// The provider options `device_id`, `has_user_compute_stream` and `user_compute_stream`. No member calls the
/// runtime.
class ProviderOptions {
 public:
  /// Chooses the provider's own streams.
  explicit ProviderOptions(DeviceId device = DeviceId{0}) noexcept : device_(device) {}

  /// Chooses a user's stream. Here a null handle means the null stream.
  ProviderOptions(DeviceId device, const void* stream) noexcept
      : device_(device), address_(reinterpret_cast<std::uintptr_t>(stream)) {}

  ProviderOptions(DeviceId, int) = delete;  ///< For the null stream write `nullptr`.

  /// Parses the options. Numbers are decimal, so that 010 is ten, or hexadecimal after 0x; flags are 0, 1,
  /// true or false. Letter case, surrounding blanks and the locale do not matter. Anything else, and any
  /// value over 256 bytes, fails with the key, the value and the expected form.
  ///
  /// An address other than 0 is borrowed whatever the flag says, with a warning if the flag is off. The
  /// address 1 is the legacy stream, which is the device's null stream. The address 2 is the per-thread
  /// stream, which ProviderStreams::create refuses.
  ///
  /// Keys are exact, and other keys are ignored. A near miss of a key that is absent gives a warning. That is
  /// a key whose ASCII letters and digits, in either case, are at most one edit away, such as `deviceId`,
  /// `Devce_ID` or a key in quotes. Another provider's prefix gives none, and nor does a letter that is added
  /// or changed near either end, as in `device_ids`. Messages show what is not ASCII as bytes.
  STREAMGUARD_COLD static Result<ProviderOptions> parse(const OptionMap& text, const ParseOptions& how = {}) {
    const detail::Option device{text, how.prefix, device_key};
    const detail::Option flag{text, how.prefix, flag_key};
    const detail::Option stream{text, how.prefix, stream_key};

    const auto id = device ? detail::parse_unsigned(detail::normalized(device.text()), INT16_MAX) : 0;
    if (!id) return device.refuse("a device number from 0 to 32767");
    const auto on = flag ? detail::parse_bool(detail::normalized(flag.text())) : false;
    if (!on) return flag.refuse("0, 1, true or false");
    const auto address = stream ? detail::parse_unsigned(detail::normalized(stream.text()), UINTPTR_MAX) : 0;
    if (!address) return stream.refuse("a stream's address, in decimal or in hexadecimal after 0x");

    ProviderOptions options{DeviceId{static_cast<int>(*id)}};
    for (const detail::Option* option : {&device, &flag, &stream})
      option->warn_if_misspelt(text, options.warnings_);
    if (*address != 0) {
      options.address_ = static_cast<std::uintptr_t>(*address);
      if (flag && !*on)
        options.warnings_.push_back(flag.describe() + ", but " + stream.describe() +
                                    ", so that stream is used");
    } else if (*on) {
      const std::string problem =
          flag.describe() + ", but " + stream_key + " is " + (stream ? "0" : "absent");
      if (how.null_stream == NullStreamPolicy::refuse) {
        return Status{Errc::invalid_option, problem + "; expected the address of a stream"};
      }
      if (how.null_stream == NullStreamPolicy::borrow) {
        options.address_ = 0;
      } else {
        options.warnings_.push_back(problem +
                                    ", so the provider uses its own streams and not the null stream");
      }
    }
    return options;
  }

  /// Returns all three keys, with values in decimal. The flag is 1 exactly if a stream is borrowed. Parsing
  /// them under the same policy gives equal options.
  [[nodiscard]] OptionMap to_map(std::string_view prefix = {}) const {
    const auto key = [&](const char* name) { return std::string{prefix} + name; };
    return {{key(device_key), detail::signed_decimal(device_.value())},
            {key(flag_key), address_ ? "1" : "0"},
            {key(stream_key), detail::decimal(user_compute_stream())}};
  }

  /// The provider's device.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }
  /// Whether the provider runs on a user's stream.
  [[nodiscard]] bool has_user_compute_stream() const noexcept { return address_.has_value(); }
  /// The address of the user's stream, or 0.
  [[nodiscard]] std::uintptr_t user_compute_stream() const noexcept { return address_.value_or(0); }

  /// Warnings about text that parsed but may not mean what was intended. ProviderStreams::create passes the
  /// warnings to `Runtime::report`. They take no part in comparisons.
  [[nodiscard]] const std::vector<std::string>& warnings() const noexcept { return warnings_; }

  /// Whether both objects choose the same device and stream.
  friend bool operator==(const ProviderOptions& a, const ProviderOptions& b) noexcept {
    return a.device_ == b.device_ && a.address_ == b.address_;
  }
  friend bool operator!=(const ProviderOptions& a, const ProviderOptions& b) noexcept { return !(a == b); }

 private:
  static constexpr const char* device_key = "device_id";
  static constexpr const char* flag_key = "has_user_compute_stream";
  static constexpr const char* stream_key = "user_compute_stream";

  DeviceId device_;
  std::optional<std::uintptr_t> address_;
  std::vector<std::string> warnings_;
};

STREAMGUARD_END_NAMESPACE

/// Equal options have equal hashes.
template <>
struct std::hash<streamguard::ProviderOptions> {
  /// Hashes the device and the stream.
  std::size_t operator()(const streamguard::ProviderOptions& options) const noexcept {
    const std::uint64_t head = static_cast<std::uint64_t>(options.device().value()) * 2 +
                               (options.has_user_compute_stream() ? 1U : 0U);
    return static_cast<std::size_t>(streamguard::detail::scatter(head) + options.user_compute_stream());
  }
};
