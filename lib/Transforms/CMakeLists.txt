add_subdirectory(${PROJECT_SOURCE_DIR}/include/qgemm/Transforms
  ${PROJECT_BINARY_DIR}/include/qgemm/Transforms)

qgemm_add_library(QGemmTransforms MLIR
  SOURCES
    Integer.cpp Kernel.cpp LookAhead.cpp OutlineReorder.cpp
    OverlapMma.cpp Pipeline.cpp
    PlaceScales.cpp PlanSharedMemory.cpp Product.cpp SelectSchedule.cpp Slice.cpp SplitK.cpp
    StageStores.cpp Supported.cpp Tile.cpp TwoLevelAccumulation.cpp WarpSpecialize.cpp
  LINK
    QGemmSchedule QThreadDialect QTileDialect
    MLIRArithDialect MLIRFuncDialect MLIRPass MLIRSCFDialect)
