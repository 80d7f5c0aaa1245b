target_link_options(base_test PRIVATE -Wl,--wrap=close)
