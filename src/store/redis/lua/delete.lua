-- ARGV[2], ARGV[3]  the epoch and the version that must still stand, or zeros
-- ARGV[4]  the session's id for the feed
-- Reply    1 deleted, 0 there was none, -1 the guard failed
local ANY = '${ANY_OP}'
local h = is_reachable() and load_head()
if h and ((ARGV[2] ~= ANY and ARGV[2] ~= h.epoch) or (ARGV[3] ~= ANY and ARGV[3] ~= h.version)) then
  return -1
end
remove_session(ARGV[3] ~= ANY)
announce(ARGV[4])
return h and 1 or 0
