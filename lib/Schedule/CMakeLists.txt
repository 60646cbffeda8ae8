qgemm_add_library(QGemmSchedule MLIR
  SOURCES CostModel.cpp Cover.cpp Legality.cpp RowTiling.cpp Schedule.cpp Search.cpp Tiling.cpp
  LINK QGemmDialect QGemmFormats)
