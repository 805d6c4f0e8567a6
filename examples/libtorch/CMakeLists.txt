cmake_minimum_required(VERSION 3.22)
project(train LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(opscope REQUIRED COMPONENTS libtorch)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE opscope::libtorch)
# With pip's torch, the linker may otherwise check its CUDA libraries against older ones of the system.
target_link_options(train PRIVATE LINKER:--allow-shlib-undefined)
target_compile_features(train PRIVATE cxx_std_20)
# Lines come from debug information, of which this level is enough.
target_compile_options(train PRIVATE -g1)
