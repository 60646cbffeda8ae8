find_package(Threads REQUIRED)

qgemm_add_library(QGemmLayout
  SOURCES BitLayout.cpp ColumnOrder.cpp IntegerWeight.cpp NamedLayouts.cpp Repack.cpp
    Squares.cpp Upstream.cpp Values.cpp
  LINK QGemmFormats Threads::Threads)
