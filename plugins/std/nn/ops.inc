/* The rows of this folder's ops; plugin.c gives their form. */
