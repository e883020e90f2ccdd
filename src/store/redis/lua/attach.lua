-- ARGV[2]    the epoch that must still stand
-- ARGV[3]    the session's id for the feed
-- ARGV[4..]  pairs of a seq and its attachment
-- Reply      1, or 0 if the epoch is over
local h = load_head()
if not h or h.epoch ~= ARGV[2] then return 0 end
for at = 4, #ARGV, 2 do call('HSET', AUX, 'a' .. ARGV[at], ARGV[at + 1]) end
expire_at(AUX, h.expires_at)
announce(ARGV[3])
return 1
