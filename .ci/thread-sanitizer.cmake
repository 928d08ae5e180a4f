# The code that shares work among threads. The kernels keep nothing between calls.
file(GLOB sharing_sources csrc/platform/*.cpp csrc/runtime/*.cpp)
set_source_files_properties(${sharing_sources} PROPERTIES COMPILE_OPTIONS "-O1;-g1;-fsanitize=thread")
