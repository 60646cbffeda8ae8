qgemm_add_library(QGemmSchedule MLIR
  SOURCES AdjustableModel.cpp Chunks.cpp CostModel.cpp Cover.cpp Legality.cpp
    RowTiling.cpp Schedule.cpp Search.cpp SkewedCost.cpp SpecializedCost.cpp
    TileGeometry.cpp Work.cpp
  LINK QGemmDialect)
