tapdbg_header_library(protozero protozero/pbf_writer.hpp https://github.com/mapbox/protozero v1.7.1)

tapdbg_library(USES formats stream terminal LIBRARIES protozero)
