# A loss is thousands of inlined vector temporaries, all in registers. Checking each one's scope and
# each reference to it would take minutes to compile. Every access to an array is still checked.
set_source_files_properties(csrc/kernels/losses.cpp PROPERTIES COMPILE_OPTIONS
  "-O1;-fno-sanitize-address-use-after-scope;-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr")
