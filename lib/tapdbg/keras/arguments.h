#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/keras/object.h"

namespace tapdbg {

// A tensor in a Functional model: the `output`th result of the `call`th use of a layer.
struct TensorSource {
  std::string layer;
  size_t call = 0;
  size_t output = 0;
};

// A tensor, as the config calls it.
struct ConfigTensor {
  std::string text;
  size_t rank = 0;  // 0 if it is not known.
};

// What a layer is called with: a tensor, a constant, or a list or dictionary that has tensors in it.
struct CallArgument {
  std::string key;  // Its keyword, or its key in a dictionary.
  std::optional<TensorSource> source;
  ConfigTensor operand;  // Of a tensor. The text is filled in when the model is laid out.
  Json constant = Json::value_t::null;
  std::vector<CallArgument> items;  // A dictionary's are sorted by key, as Keras flattens them.

  bool is_none() const { return !source && items.empty() && constant.is_null(); }
  // The tensors and constants within, in order, less each None.
  std::vector<CallArgument*> leaves();
  std::string expression() const;
};

CallArgument read_argument(const Json& value);

// One of a layer's inbound_nodes, as a list of the arguments. Those given by position come first, with no key.
CallArgument read_call(const Json& node);

}  // namespace tapdbg
