cardroom_add_subfolders()
