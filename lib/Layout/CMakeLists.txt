find_package(Threads REQUIRED)

qgemm_add_library(QGemmLayout
  SOURCES BitLayout.cpp ColumnOrder.cpp FoldedWeight.cpp IntegerWeight.cpp
    NamedLayouts.cpp PackedTiles.cpp Repack.cpp Upstream.cpp Values.cpp
  LINK QGemmFormats Threads::Threads)
