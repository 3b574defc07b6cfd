# Each plugin sees sdk/ and nothing of host/.
subdir('std')
subdir('image')
subdir('fst')
subdir('cuda')
