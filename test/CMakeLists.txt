if(CARDROOM_TESTS)
  cardroom_add_subfolders()
endif()
