#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>

#include "tapdbg/config/json.h"
#include "tapdbg/keras/hdf5.h"

namespace tapdbg {

// What Keras wrote about a model, the same for both of its formats.
struct Description {
  Json model = Json::object();
  Json training;        // The arguments of compile(), or null.
  std::string version;  // Of Keras.

  bool by_keras2() const { return version.starts_with("2."); }
};

struct SavedModel {
  Description description;
  std::unique_ptr<Hdf5File> weights;
  bool legacy = false;  // An .h5 file, which lists its weights by name. A .keras file numbers them.
};

// Takes a .keras file, the folder that it unpacks to, or a legacy .h5 file, whatever its name.
SavedModel open_saved_model(const std::string& path);

// Parses Keras's JSON, with its infinities, with tuples and arrays as plain lists, and with float32 values in their
// shortest form.
Json parse_keras_json(std::string_view text, std::string_view source);

}  // namespace tapdbg
