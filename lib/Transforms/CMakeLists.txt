add_subdirectory(${PROJECT_SOURCE_DIR}/include/qgemm/Transforms
  ${PROJECT_BINARY_DIR}/include/qgemm/Transforms)

qgemm_add_library(QGemmTransforms MLIR
  SOURCES
    Ending.cpp Fuse.cpp Integer.cpp Kernel.cpp KernelBuilder.cpp LookAhead.cpp
    LoopNest.cpp MergeMma.cpp OutlineReorder.cpp OverlapMma.cpp PaceStores.cpp
    Pipeline.cpp PlaceScales.cpp PlanSharedMemory.cpp ReadChain.cpp
    SelectSchedule.cpp SkewLoops.cpp Slice.cpp SplitK.cpp StageStores.cpp
    Supported.cpp Tile.cpp TileRows.cpp Tiles.cpp TwoLevelAccumulation.cpp
    WarpSpecialize.cpp WriteChain.cpp
  LINK
    QGemmSchedule QThreadDialect QTileDialect
    MLIRArithDialect MLIRFuncDialect MLIRPass MLIRSCFDialect)
