# In a prefix the package lies in lib/python/, and shares the tools' library.
install(DIRECTORY qgemm qgemm_engines DESTINATION lib/python COMPONENT tools
  PATTERN __pycache__ EXCLUDE)

# A wheel gets its Python from pyproject.toml, and has the library beside it.
if(SKBUILD)
  install(TARGETS qgemm LIBRARY DESTINATION qgemm COMPONENT wheel)
endif()
