-- ARGV[2]  a seq
-- Reply    how many entries have a seq up to it
local h = load_head()
return h and rank(h, tonumber(ARGV[2])) or 0
