#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/model.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Tells the host which nodes of one graph the provider takes: each that has a kernel in its registry, and
/// groups of those that it claims.
///
/// The host fuses a group only if no path leaves it and comes back. So each value has a *level*, which rises
/// where a path leaves the claimed nodes, and the claimed nodes of one level are a group.
class Partition {
 public:
  using Claims = std::function<bool(const OrtNode*)>;

  /// `claims` is empty for a provider that compiles nothing.
  Partition(const OrtApi& api, const std::string& provider, const Claims& claims,
            OrtEpGraphSupportInfo* support) noexcept
      : api_(api), ep_api_(*api.GetEpApi()), provider_(provider), claims_(claims), support_(support) {}

  Status divide(const OrtGraph* graph) {
    std::vector<const OrtNode*> nodes;  // The host lists them in topological order.
    STREAMGUARD_TRY(add_listed(api_, graph, api_.Graph_GetNumNodes, api_.Graph_GetNodes, nodes));
    for (const OrtNode* node : nodes) STREAMGUARD_TRY(place(node));
    OrtNodeFusionOptions options{};
    options.ort_version_supported = ORT_API_VERSION;
    options.drop_constant_initializers = true;
    for (const auto& group : groups_) {
      STREAMGUARD_TRY(from_ort(
          api_, ep_api_.EpGraphSupportInfo_AddNodesToFuse(support_, group.data(), group.size(), &options)));
    }
    return {};
  }

 private:
  struct Origin {
    std::size_t level;
    bool claimed;
  };

  Status place(const OrtNode* node) {
    const char* owner = nullptr;
    const OrtKernelDef* kernel = nullptr;
    STREAMGUARD_TRY(from_ort(api_, api_.Node_GetEpName(node, &owner)));
    const bool is_free = !owner || *owner == '\0';
    if (is_free || owner == provider_)
      STREAMGUARD_TRY(from_ort(api_, ep_api_.EpGraphSupportInfo_LookUpKernel(support_, node, &kernel)));
    if (kernel) STREAMGUARD_TRY(from_ort(api_, ep_api_.EpGraphSupportInfo_AddSingleNode(support_, node)));
    if (!claims_) return {};

    Values inputs;
    Values outputs;
    STREAMGUARD_TRY(add_inputs(api_, node, inputs));
    STREAMGUARD_TRY(add_outputs(api_, node, outputs));
    const bool claimed = is_free && !kernel && are_tensors(inputs) && are_tensors(outputs) && claims_(node);
    std::size_t level = 0;
    for (const OrtValueInfo* input : inputs) {
      const auto origin = origins_.find(input);
      if (!input || origin == origins_.end()) continue;
      level = (std::max)(level, origin->second.level + (origin->second.claimed && !claimed ? 1 : 0));
    }
    for (const OrtValueInfo* output : outputs) origins_.insert({output, {level, claimed}});
    if (!claimed) return {};
    if (level == groups_.size()) groups_.emplace_back();
    groups_[level].push_back(node);
    return {};
  }

  [[nodiscard]] bool are_tensors(const Values& values) const noexcept {
    return std::all_of(values.begin(), values.end(),
                       [&](const OrtValueInfo* value) { return !value || as_tensor(api_, value); });
  }

  const OrtApi& api_;
  const OrtEpApi& ep_api_;
  const std::string& provider_;
  const Claims& claims_;
  OrtEpGraphSupportInfo* const support_;
  std::unordered_map<const OrtValueInfo*, Origin> origins_;  ///< The host has one object for each value.
  std::vector<std::vector<const OrtNode*>> groups_;          ///< The groups, by their level.
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
