add_subdirectory(${PROJECT_SOURCE_DIR}/include/qgemm/Transforms
  ${PROJECT_BINARY_DIR}/include/qgemm/Transforms)

qgemm_add_library(QGemmTransforms MLIR
  SOURCES Fusion/Exchange.cpp Fusion/FormMaps.cpp Fusion/Fuse.cpp
    Fusion/FusionGroup.cpp Fusion/Grouper.cpp Fusion/ReadGemm.cpp
    Fusion/ReadRouting.cpp Fusion/Supported.cpp Integer.cpp Kernel.cpp
    Scheduling/LookAhead.cpp Scheduling/LoopNest.cpp
    Scheduling/MergeMma.cpp Scheduling/NarrowTiles.cpp
    Scheduling/OverlapMma.cpp Scheduling/PaceLoads.cpp Scheduling/PaceStores.cpp
    Scheduling/Pipeline.cpp Scheduling/PlaceScales.cpp
    Scheduling/PlanSharedMemory.cpp Scheduling/SkewLoops.cpp Scheduling/Slice.cpp
    Scheduling/SplitK.cpp Scheduling/StageStores.cpp Scheduling/SumChunks.cpp
    Scheduling/TwoLevelAccumulation.cpp Scheduling/UnfoldScales.cpp
    Scheduling/UnrollSteps.cpp Scheduling/WarpSpecialize.cpp
    Tiling/Epilogue.cpp Tiling/FragmentEpilogue.cpp Tiling/KernelBuilder.cpp
    Tiling/LowerToTiles.cpp Tiling/OperandTiles.cpp Tiling/OutlineReorder.cpp
    Tiling/Quantize.cpp Tiling/Reduce.cpp Tiling/RoutedRows.cpp
    Tiling/RowEpilogue.cpp Tiling/SelectSchedule.cpp Tiling/TileRoute.cpp
    Tiling/TileRows.cpp
  LINK QGemmSchedule QThreadDialect QTileDialect MLIRFuncDialect MLIRLinalgDialect
    MLIRPass MLIRSCFDialect MLIRSCFUtils MLIRTransformUtils)
