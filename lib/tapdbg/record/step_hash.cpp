#include "tapdbg/record/step_hash.h"

#include <array>

#include "tapdbg/base/hash.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/record/encoding.h"

namespace tapdbg {

uint32_t hash_of_step(const Program& program) {
  std::string means;
  for (const TensorView& mean : program.means()) put_float(means, static_cast<float>(mean.at(0)));
  return static_cast<uint32_t>(hash_text(means, hash_bytes(program.step->rows->op->storage()->bytes())));
}

uint64_t step_entry(uint32_t hash, int64_t step, uint64_t id) {
  const std::array<uint64_t, 2> checked{hash, static_cast<uint64_t>(step)};
  return hash_bytes(std::as_bytes(std::span(checked)), id) << 32 | hash;
}

}  // namespace tapdbg
