# A kernel is thousands of inlined vector temporaries, all in registers. Checking their scopes and
# each reference to them would take minutes to compile. Every access to an array is still checked.
set_source_files_properties(csrc/kernels/losses.cpp csrc/kernels/common.cpp
  csrc/kernels/composed.cpp csrc/kernels/design.cpp csrc/kernels/ensemble.cpp
  csrc/kernels/primitives.cpp PROPERTIES COMPILE_OPTIONS
  "-O1;-fno-sanitize-address-use-after-scope;-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr")
