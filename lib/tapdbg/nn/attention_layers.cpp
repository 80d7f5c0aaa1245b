#include <algorithm>
#include <cmath>
#include <string>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/nn/noise_layers.h"

namespace tapdbg {
namespace {

Expr both_masks(Expr a, Expr b) {
  if (!a || !b) return a ? a : b;
  return minimum(a, b);
}

// The inputs of any attention, and the options that say what may attend to what.
class AttentionInputs {
 public:
  struct Triple {
    Masked query;
    Masked value;
    Masked key;
  };

  explicit AttentionInputs(Options& options)
      : causal(options.flag("use_causal_mask", false)),
        query_mask_(read_mask(options, "query_mask")),
        value_mask_(read_mask(options, "value_mask")) {}

  // A missing value is the query, and a missing key the value.
  Triple of(const LayerCall& call) const {
    const std::vector<Masked>& inputs = call.counted_inputs(1, 3);
    Triple given{inputs[0], inputs[std::min<size_t>(1, inputs.size() - 1)], inputs.back()};
    if (query_mask_) given.query.mask = call.evaluate_mask(*query_mask_);
    if (value_mask_) given.value.mask = call.evaluate_mask(*value_mask_);
    if (inputs.size() < 3) given.key.mask = {};
    const Shape& values = given.value.value.shape();
    const Shape& keys = given.key.value.shape();
    if (given.query.value.rank() < 3 || given.query.value.rank() != std::ssize(values))
      throw InputError(
          "the query and the value need the same number of axes, at least [batch, time, features], but are {} and {}",
          to_string(given.query.value.shape()), to_string(values));
    if (keys.size() != values.size() || !std::equal(keys.begin(), keys.end() - 1, values.begin()))
      throw InputError("the value and the key must agree in all axes but the last, but are {} and {}",
                       to_string(values), to_string(keys));
    for (const auto& [tensor, mask] : {given.query, given.value, given.key})
      if (mask) spread_mask(mask, tensor);
    return given;
  }

  bool causal;

 private:
  std::optional<Expression> query_mask_;
  std::optional<Expression> value_mask_;
};

Expr softmax_of_last_axes(Expr logits, int64_t count) {
  const OriginScope origin(logits.graph(), "softmax");
  const Axes axes = strided_range(logits.rank() - count, count);
  const Expr weights = exp(logits - stop_gradient(reduce(Reduction::max, logits, axes, true)));
  return weights * (1 / sum(weights, axes, true));  // One division for each query, in both passes.
}

Expr with_attention_dropout(LayerCall& call, Expr scores, double rate) {
  if (rate == 0) return scores;
  return dropped_out(call, scores, dropout_mask(call, "mask", rate, scores.shape(), scores.shape()), rate);
}

// Attention without projections. `score` compares each query with each key.
LayerFunction plain_attention(Options& options, const std::function<Expr(LayerCall&, Expr query, Expr key)>& score) {
  const double rate = read_dropout_rate(options, "dropout", 0);
  const AttentionInputs arguments(options);
  options.flag("return_attention_scores", false);  // They are always there, as LAYER.scores.
  return [=](LayerCall& call) {
    const auto [query, value, key] = arguments.of(call);
    if (query.value.shape().back() != key.value.shape().back())
      throw InputError("the query and the key need the same last axis, but are {} and {}",
                       to_string(query.value.shape()), to_string(key.value.shape()));
    Expr logits = call.expose("logits", score(call, query.value, key.value));
    Expr allowed = value.mask ? expand_dims(value.mask, -2) : Expr();
    if (arguments.causal)
      allowed = both_masks(allowed, lower_triangle(logits.graph(), logits.shape().end()[-2], logits.shape().back()));
    if (allowed) logits = where(allowed, logits, logits - 1e9);
    // As in Keras, these scores have been through dropout.
    const Expr scores = call.expose("scores", with_attention_dropout(call, softmax_of_last_axes(logits, 1), rate));
    const Expr result = matmul(scores, value.value);
    return Masked(query.mask ? where(spread_mask(query.mask, result), result, 0) : result, query.mask);
  };
}

// [..., queries, keys, features]
Expr pairwise_sums(Expr query, Expr key) {
  const Expr queries = expand_dims(query, -2);
  return queries + expand_dims(key, -3);
}

LayerFunction read_attention(Options& options) {
  const bool use_scale = options.flag("use_scale", false);
  const bool concat = options.optional_choice("score_mode", {"dot", "concat"}) == "concat";
  const WeightOptions scale(options, "scale", "ones");
  const WeightOptions concat_weight(options, "concat_score_weight", "ones");
  return plain_attention(options, [=](LayerCall& call, Expr query, Expr key) {
    Expr pairs = concat ? pairwise_sums(query, key) : einsum("...qd,...kd->...qk", {query, key});
    if (use_scale) pairs = pairs * call.weight(scale, {});
    if (!concat) return pairs;
    const Expr sums = sum(tanh(pairs), {-1});
    return sums * call.weight(concat_weight, {});
  });
}

LayerFunction read_additive_attention(Options& options) {
  const bool use_scale = options.flag("use_scale", true);
  const WeightOptions scale(options, "scale", "glorot_uniform");
  return plain_attention(options, [=](LayerCall& call, Expr query, Expr key) {
    const Expr terms = tanh(pairwise_sums(query, key));
    return sum(use_scale ? terms * call.weight(scale, {query.shape().back()}) : terms, {-1});
  });
}

// The sizes in which the two kinds of attention with heads differ.
struct Heads {
  int64_t of_query;
  int64_t of_key;  // Each serves as many neighbouring heads of the query.
  int64_t key_size;
  int64_t value_size;
  Shape output;  // Empty for the query's last axis.
  Axes axes;     // To attend over. Empty for all but the first and the last.
};

class HeadedAttention {
 public:
  HeadedAttention(Heads heads, Options& options)
      : heads_(std::move(heads)),
        rate_(read_dropout_rate(options, "dropout", 0)),
        use_bias_(options.flag("use_bias", true)),
        use_gate_(options.flag("use_gate", false)),
        window_(options.integer("sliding_window", 0, 1)),
        kernel_(options, "kernel", "glorot_uniform"),
        bias_(options, "bias", "zeros"),
        arguments_(options),
        key_mask_(read_mask(options, "key_mask")),
        attention_mask_(read_mask(options, "attention_mask")),
        returns_scores_(options.flag("return_attention_scores", false)) {}

  Masked operator()(LayerCall& call) const {
    const AttentionInputs::Triple given = arguments_.of(call);
    const Expr x = given.query.value;
    const Axes axes = attended_axes(x, given.value.value);
    // An einsum's letters for [batch, ..., head, features]. The keys have capitals along the attended axes.
    const std::string queries = std::string("abcdefghijklmnopq").substr(0, x.rank() + 1);
    std::string keys = queries;
    for (const int64_t axis : axes) keys[axis] = static_cast<char>('A' + axis);
    std::string pairs;
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      if (keys[axis] == queries[axis]) pairs += queries[axis];
    for (const std::string& side : {queries, keys})
      for (const int64_t axis : axes) pairs += side[axis];

    const Expr query = head_projection(call, "query", x, heads_.of_query, heads_.key_size);
    const Expr key = head_projection(call, "key", given.key.value, heads_.of_key, heads_.key_size);
    const Expr gate = use_gate_ ? sigmoid(project(call, "gate", x, 1, {heads_.of_query, heads_.value_size})) : Expr();
    const Expr value = head_projection(call, "value", given.value.value, heads_.of_key, heads_.value_size);
    const Expr scaled = query * (1 / std::sqrt(static_cast<double>(heads_.key_size)));
    const Expr logits = call.expose("logits", einsum(fmt::format("{},{}->{}", queries, keys, pairs), {scaled, key}));
    const Expr scores = call.expose("scores", scores_of(logits, allowed_pairs(call, given), std::ssize(axes)));
    const Expr weights = with_attention_dropout(call, scores, rate_);
    Expr heads = einsum(fmt::format("{},{}->{}", pairs, keys, queries), {weights, value});
    if (gate) heads = heads * call.output("gate", gate);
    heads = call.expose("heads", heads);
    const Shape output = heads_.output.empty() ? Shape{x.shape().back()} : heads_.output;
    return {project(call, "attention_output", heads, 2, output), given.query.mask};
  }

 private:
  Axes attended_axes(Expr query, Expr value) const {
    Axes axes = heads_.axes.empty() ? strided_range(1, query.rank() - 2) : heads_.axes;
    for (int64_t& axis : axes) axis = checked_axis(axis, query.shape());
    const Axes sorted = checked_axes(axes, query.shape());
    if (sorted.empty() || sorted.front() == 0 || sorted.back() == query.rank() - 1)
      throw InputError("needs axes to attend over between the batch and the features, but has the axes {} of {}",
                       to_string(axes), to_string(query.shape()));
    for (int64_t axis = 0; axis < query.rank() - 1; ++axis)
      if (query.shape()[axis] != value.shape()[axis] && !std::ranges::binary_search(sorted, axis))
        throw InputError("the query {} and the value {} must agree in axis {}", to_string(query.shape()),
                         to_string(value.shape()), axis);
    return axes;
  }

  // A dense layer from the last `summed` axes of `x` to the shape `made`, with the weights PART.kernel and PART.bias.
  Expr project(LayerCall& call, const std::string& part, Expr x, int64_t summed, const Shape& made) const {
    Shape kernel_shape(x.shape().end() - summed, x.shape().end());
    const int64_t depth = element_count(kernel_shape);
    kernel_shape.insert(kernel_shape.end(), made.begin(), made.end());
    WeightOptions kernel = kernel_.of_part(part);
    kernel.initializer = with_input_axes(kernel.initializer, strided_range(0, summed));
    const Expr matrix = reshape(call.weight(kernel, kernel_shape), {depth, -1});
    Shape shape(x.shape().begin(), x.shape().end() - summed);
    shape.push_back(depth);
    Expr y = matmul(reshape(x, shape), matrix);
    y->sums_by_axis = true;
    shape.pop_back();
    if (use_bias_) y = y + reshape(call.weight(bias_.of_part(part), made), {-1});
    shape.insert(shape.end(), made.begin(), made.end());
    return reshape(y, shape);
  }

  // Keras applies the activity regularizer to each projection.
  Expr head_projection(LayerCall& call, const std::string& part, Expr x, int64_t count, int64_t size) const {
    const Expr heads = call.output(part, project(call, part, x, 1, {count, size}));
    return count == heads_.of_query ? heads : repeat(heads, heads_.of_query / count, -2);
  }

  // Which keys each query may attend to, as [batch, queries, keys]. Nothing if it may attend to all.
  Expr allowed_pairs(const LayerCall& call, const AttentionInputs::Triple& given) const {
    Graph& graph = call.step().graph;
    const int64_t queries = given.query.value.shape()[1];
    const int64_t keys = given.value.value.shape()[1];
    Expr allowed = given.query.mask ? expand_dims(given.query.mask, -1) : Expr();
    for (const Expr mask : {given.value.mask, key_mask_ ? call.evaluate_mask(*key_mask_) : given.key.mask})
      if (mask) allowed = both_masks(allowed, expand_dims(mask, -2));
    if (arguments_.causal) allowed = both_masks(allowed, lower_triangle(graph, queries, keys));
    if (window_ > 0) {
      const Expr rows = expand_dims(arange(graph, queries), 1);
      allowed = both_masks(allowed, abs(rows - arange(graph, keys)) < static_cast<double>(window_));
    }
    const Expr own = attention_mask_ ? call.evaluate_mask(*attention_mask_) : Expr();
    // One that tells the heads apart has an axis for them.
    if (own && allowed && own.rank() == 4 && allowed.rank() == 3) allowed = expand_dims(allowed, 1);
    return both_masks(allowed, own);
  }

  Expr scores_of(Expr logits, Expr allowed, int64_t attended) const {
    if (!allowed) return softmax_of_last_axes(logits, attended);
    const Shape given = allowed.shape();
    while (allowed.rank() < logits.rank())
      allowed = expand_dims(allowed, std::max<int64_t>(0, allowed.rank() - 2 * attended));
    if (!std::ranges::equal(allowed.shape(), logits.shape(), [](int64_t a, int64_t b) { return a == b || a == 1; }))
      throw InputError("the attention mask has the shape {}, which does not fit the scores, {}", to_string(given),
                       to_string(logits.shape()));
    constexpr double kFarBelow = -2e38;
    const Expr scores = softmax_of_last_axes(where(allowed, logits, kFarBelow), attended);
    // A query that may attend to nothing gets the mean of the values from Keras's fused attention, and zeros otherwise.
    const bool fused = rate_ == 0 && !returns_scores_ && logits.rank() == 4;
    return fused ? scores : where(allowed, scores, 0);
  }

  Heads heads_;
  double rate_;
  bool use_bias_;
  bool use_gate_;
  int64_t window_;  // 0 for none.
  WeightOptions kernel_;
  WeightOptions bias_;
  AttentionInputs arguments_;
  std::optional<Expression> key_mask_;
  std::optional<Expression> attention_mask_;
  bool returns_scores_;
};

LayerFunction read_multi_head_attention(Options& options) {
  const int64_t count = options.integer("num_heads", std::nullopt, 1, kMaxElements);
  const int64_t key_size = options.integer("key_dim", std::nullopt, 1, kMaxElements);
  const int64_t value_size = options.integer("value_dim", key_size, 1, kMaxElements);
  const Shape output = read_integer_list(options, "output_shape", 1, kMaxElements);
  const Axes axes = read_integer_list(options, "attention_axes", -kMaxRank, kMaxRank);
  return HeadedAttention({count, count, key_size, value_size, output, axes}, options);
}

LayerFunction read_group_query_attention(Options& options) {
  const int64_t size = options.integer("head_dim", std::nullopt, 1, kMaxElements);
  const int64_t of_query = options.integer("num_query_heads", std::nullopt, 1, kMaxElements);
  const int64_t of_key = options.integer("num_key_value_heads", std::nullopt, 1, kMaxElements);
  const HeadedAttention attention({of_query, of_key, size, size, {}, {}}, options);
  return [=](LayerCall& call) {
    if (of_query % of_key != 0)
      throw InputError("num_query_heads is {}, but must be a multiple of num_key_value_heads, {}", of_query, of_key);
    return attention(call);
  };
}

}  // namespace

LayerKinds attention_layers() {
  return {
      {{"attention"}, any_layer<read_attention>},
      {{"additive_attention"}, any_layer<read_additive_attention>},
      {{"multi_head_attention"}, any_layer<read_multi_head_attention>},
      {{"group_query_attention", "grouped_query_attention"}, any_layer<read_group_query_attention>},
  };
}

}  // namespace tapdbg
