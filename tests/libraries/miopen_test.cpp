#include <miopen/miopen.h>

#include <memory>
#include <vector>

#include "replays.hpp"

namespace test::libraries {
namespace {

/// A handle, and the descriptors that are made through it.
class Miopen {
 public:
  using Call = std::function<miopenStatus_t(miopenHandle_t, float* x, float* w, float* y)>;

  static constexpr float alpha = 1;
  static constexpr float beta = 0;

  Miopen() {
    must(miopenCreateWithStream(&handle_, rig_.stream.get()));
    owned_.emplace_back(handle_, miopenDestroy);
  }

  template <class Descriptor>
  Descriptor* make(miopenStatus_t (*create)(Descriptor**), miopenStatus_t (*destroy)(Descriptor*)) {
    Descriptor* made = nullptr;
    must(create(&made));
    owned_.emplace_back(made, destroy);
    return made;
  }

  miopenTensorDescriptor_t tensor(int count, int channels, int rows, int columns) {
    auto* const made = make(miopenCreateTensorDescriptor, miopenDestroyTensorDescriptor);
    must(miopenSet4dTensorDescriptor(made, miopenFloat, count, channels, rows, columns));
    return made;
  }

  [[nodiscard]] miopenHandle_t handle() const { return handle_; }

  void check(const Call& call) const {
    check_replays(rig_, [&](hipStream_t stream, const Tensors& tensors) {
      must(miopenSetStream(handle_, stream));
      return returned(call(handle_, tensors.x.data(), tensors.w.data(), tensors.y.data()));
    });
  }

 private:
  Rig rig_;
  miopenHandle_t handle_ = nullptr;
  std::vector<std::shared_ptr<void>> owned_;
};

}  // namespace

TEST_CASE("MIOpen's ReLU replays as it runs eagerly, on a size that fills no block") {
  Miopen miopen;
  auto* const shape = miopen.tensor(1, 3, 11, 13);
  auto* const relu = miopen.make(miopenCreateActivationDescriptor, miopenDestroyActivationDescriptor);
  must(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
  miopen.check([&](miopenHandle_t handle, float* x, float* /*w*/, float* y) {
    return miopenActivationForward(handle, relu, &Miopen::alpha, shape, x, &Miopen::beta, shape, y);
  });
}

TEST_CASE("MIOpen's softmax replays as it runs eagerly") {
  Miopen miopen;
  auto* const shape = miopen.tensor(1, 16, 14, 14);
  miopen.check([&](miopenHandle_t handle, float* x, float* /*w*/, float* y) {
    return miopenSoftmaxForward(handle, &Miopen::alpha, shape, x, &Miopen::beta, shape, y);
  });
}

TEST_CASE("MIOpen's convolution replays as it runs eagerly") {
  Miopen miopen;
  const Buffer<char> space{gpu.value(), std::size_t{4} << 20};
  auto* const image = miopen.tensor(1, 16, 14, 14);
  auto* const filter = miopen.tensor(16, 16, 3, 3);
  auto* const convolution =
      miopen.make(miopenCreateConvolutionDescriptor, miopenDestroyConvolutionDescriptor);
  must(miopenInitConvolutionDescriptor(convolution, miopenConvolution, 1, 1, 1, 1, 1, 1));
  miopenConvSolution_t best{};
  std::size_t found = 0;
  must(miopenConvolutionForwardGetSolution(miopen.handle(), filter, image, convolution, image, 1, &found,
                                           &best));
  REQUIRE(found == 1);
  miopen.check([&](miopenHandle_t handle, float* x, float* w, float* y) {
    return miopenConvolutionForwardImmediate(handle, filter, w, image, x, convolution, image, y, space.data(),
                                             space.bytes(), best.solution_id);
  });
}

}  // namespace test::libraries
