qgemm_add_dialect(QTile
  SOURCES QTile.cpp QTileOps.cpp QTileQueries.cpp QTileRuns.cpp
  LINK QGemmDialect)
