qgemm_add_dialect(QTile
  SOURCES QTile.cpp QTileOps.cpp QTileRuns.cpp
  LINK QGemmDialect)
