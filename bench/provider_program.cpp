// The smallest use of a provider, whose compilation bench/compile_cost times.
#include <streamguard/hip.hpp>

int main() {
  namespace sg = streamguard::hip;
  const auto options = sg::ProviderOptions::parse({{"device_id", "0"}}).value();
  const auto provider = sg::ProviderStreams::create(options).value();
  provider.begin_run().value().end(sg::Sync::yes).or_abort();
}
