#include "tapdbg/record/checkpoint.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "tapdbg/record/encoding.h"

namespace tapdbg {

void encode_checkpoint(const Trainer& trainer, uint64_t id, std::string& bytes) {
  std::vector<const Variables::Variable*> stored;
  size_t size = 0;
  for (const Variables::Variable& variable : trainer.variables().all()) {
    const auto is_zero = [](std::byte byte) { return byte == std::byte{}; };
    if (variable.role == Variables::Role::state && std::ranges::all_of(variable.tensor->bytes(), is_zero)) continue;
    stored.push_back(&variable);
    size += variable.tensor->bytes().size() + variable.name.size() + (kMaxRank + 3) * sizeof(uint64_t);
  }
  std::ranges::sort(stored, {}, &Variables::Variable::name);
  std::vector<double> sums;
  trainer.epoch_means().save(sums);

  bytes.clear();
  bytes.reserve(size + (sums.size() + 3) * sizeof(uint64_t));
  put_number(bytes, trainer.steps_done());
  put_number(bytes, sums.size());
  for (const double sum : sums) put_real(bytes, sum);
  for (const Variables::Variable* variable : stored) {
    put_text(bytes, variable->name);
    put_tensor(bytes, variable->tensor->view());
  }
  append_checksum(bytes, id);
}

State decode_checkpoint(std::string_view bytes, uint64_t id, std::string_view file) {
  Decoder decoder(bytes, id, file);
  State state{.steps_done = static_cast<int64_t>(decoder.number())};
  for (uint64_t sums = decoder.number(); sums > 0; --sums) state.epoch_sums.push_back(decoder.real());
  while (!decoder.at_end()) {
    std::string name = decoder.text();
    state.variables.emplace_back(std::move(name), decoder.tensor());
  }
  return state;
}

void restore_checkpoint(State state, Trainer& trainer) {
  std::unordered_set<std::string> stored;
  for (const auto& [name, tensor] : state.variables) stored.insert(name);
  for (const Variables::Variable& variable : trainer.variables().all())
    if (!stored.contains(variable.name))
      state.variables.emplace_back(variable.name, Tensor(variable.tensor->shape(), variable.tensor->dtype()));
  trainer.restore(state);
}

int64_t checkpoint_spacing(int64_t steps, int64_t least) {
  int64_t spacing = least;
  while (steps / spacing > static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(spacing)))) spacing *= 2;
  return spacing;
}

}  // namespace tapdbg
