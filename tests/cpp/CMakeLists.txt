include(GoogleTest)

add_subdirectory(digest)
