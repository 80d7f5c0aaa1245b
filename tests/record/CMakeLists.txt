# faults_test.cpp stands between the libraries and these two calls.
target_link_options(record_test PRIVATE LINKER:--wrap=write,--wrap=rename)
