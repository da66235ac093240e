#include <rocfft/rocfft.h>

#include <memory>
#include <vector>

#include "replays.hpp"

namespace test::libraries {

TEST_CASE("rocFFT, whose kernels are compiled at run time, replays as it runs eagerly") {
  using Lengths = std::vector<std::size_t>;
  const Lengths lengths = GENERATE(Lengths{64}, Lengths{128, 128}, Lengths{65536});
  CAPTURE(lengths);
  const Rig rig;
  must(rocfft_setup());
  const std::shared_ptr<void> library{nullptr, [](void*) { rocfft_cleanup(); }};
  rocfft_plan plan = nullptr;
  must(rocfft_plan_create(&plan, rocfft_placement_inplace, rocfft_transform_type_complex_forward,
                          rocfft_precision_single, lengths.size(), lengths.data(), 1, nullptr));
  const std::shared_ptr<void> plan_owner{plan, rocfft_plan_destroy};
  rocfft_execution_info info = nullptr;
  must(rocfft_execution_info_create(&info));
  const std::shared_ptr<void> info_owner{info, rocfft_execution_info_destroy};
  std::size_t work_bytes = 0;
  must(rocfft_plan_get_work_buffer_size(plan, &work_bytes));

  const Work work = [&](hipStream_t stream, const Tensors& tensors) {
    if (work_bytes != 0) must(rocfft_execution_info_set_work_buffer(info, tensors.w.data(), work_bytes));
    must(rocfft_execution_info_set_stream(info, stream));
    void* data = tensors.x.data();
    return returned(rocfft_execute(plan, &data, nullptr, info));
  };
  check_replays(rig, work);
}

}  // namespace test::libraries
