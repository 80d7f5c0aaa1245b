#include <algorithm>

#include "fuzz/target.h"
#include "tapdbg/keras/losses.h"
#include "tapdbg/keras/network.h"
#include "tapdbg/keras/optimizers.h"

// An input is the major version of Keras, and then a model's JSON. Zip and HDF5 have parsers of their own.
namespace tapdbg {
namespace {

FuzzTarget::Seeds import_seeds() {
  return {
      R"(3{"class_name":"Sequential","config":{"layers":[
{"class_name":"InputLayer","config":{"batch_shape":{"class_name":"__tuple__","items":[null,4]}}},
{"module":"keras","class_name":"Embedding","config":{"name":"x","input_dim":7,"output_dim":2,"mask_zero":true}},
{"module":"keras","class_name":"Reshape","config":{"target_shape":[-1],"dtype":{"class_name":"P","config":{"name":"float32"}}}},
{"module":"keras","class_name":"Rescaling","config":{"scale":{"class_name":"__numpy__","config":{"value":[1,0.5]}},"offset":1}},
{"module":"keras","class_name":"BatchNormalization","config":{"axis":[1],"gamma_constraint":{"class_name":"MaxNorm"}}},
{"module":"keras","class_name":"Dense","config":{"units":2,"activation":{"class_name":"ReLU","config":{"max_value":6}},
"bias_regularizer":{"class_name":"L2","config":{"l2":0.25}},"bias_initializer":{"class_name":"Ones"}}}]},
"compile_config":{"loss":[{"class_name":"Huber","config":{"reduction":"sum"}}],"metrics":{"y":["acc"]},"optimizer":
{"class_name":"Adam","config":{"amsgrad":true,"clipnorm":1,"learning_rate":{"class_name":"CosineDecayRestarts",
"config":{"initial_learning_rate":0.1,"first_decay_steps":2,"m_mul":0.5}}}}}})",
      R"(3{"class_name":"Functional","config":{"layers":[{"class_name":"InputLayer","name":"a","config":{}},
{"module":"keras","class_name":"Dense","name":"b","config":{"units":2,"activation":"elu"},"inbound_nodes":[
{"args":[{"class_name":"__keras_tensor__","config":{"keras_history":["a",0,0]}}],"kwargs":{"mask":null}},
{"args":[["b",0,0]]}]},
{"module":"keras.src.ops.numpy","class_name":"Add","name":"c","config":{},"inbound_nodes":[{"args":[2,["b",1,0]]}]}],
"input_layers":["a",0,0],"output_layers":{"y":["c",0,0]}}})",
      R"(2{"class_name":"Model","config":{"layers":[
{"class_name":"InputLayer","name":"a","config":{"batch_input_shape":[null,2,2]}},
{"class_name":"Sequential","name":"b","inbound_nodes":[[["a",0,0,{"training":false}]]],"config":[
{"class_name":"Dropout","config":{"name":"a","rate":0.5}},{"class_name":"Flatten","config":{"name":"c"}}]},
{"class_name":"Average","name":"c","config":{},"inbound_nodes":[[["a",0,0,{}],["b",1,0,{}]]]}],
"input_layers":[["a",0,0]],"output_layers":[["c",0,0]]},
"compile_config":{"loss":"mse","optimizer_config":{"class_name":"SGD","config":{"lr":0.1,"decay":0.5,"momentum":1}}}})"};
}

bool is_plain_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

void translate_description(std::string_view input) {
  Description description{parse_keras_json(input.substr(1), "input"), {}, fmt::format("{}.0.0", input[0])};
  description.training = description.model.value("compile_config", Json::object());
  Remarks remarks;
  LayerNames names;
  const KerasLayer model = read_network(description, names, remarks);
  KerasObject compile({{"class_name", "compile()"}, {"config", description.training}}, "the model", remarks);
  Json config = Json::object();
  translate_losses(compile, model_outputs(model), {}, config, remarks);
  translate_metrics(compile, model_outputs(model), config, remarks);
  translate_optimizer(description, 3, remarks);
  if (!remarks.unsupported.empty()) throw InputError("{}", remarks.unsupported.front());

  std::set<std::string> earlier{"x"};
  config = flatten_network(model, names, remarks);
  for (const Json& layer : config.at("model")) {
    expect(is_plain_name(layer.at("name")), "a name is fit for expressions");
    expect(earlier.insert(layer.at("name")).second, "each layer has a name of its own");
  }
}

const FuzzTarget kImportTarget("import", import_seeds, [](std::string_view input) {
  try {
    if (!input.empty()) translate_description(input);
  } catch (const Json::exception& error) {  // read_model_file() reports these as a config that Keras does not write.
    throw InputError("{}", error.what());
  }
});

}  // namespace
}  // namespace tapdbg
