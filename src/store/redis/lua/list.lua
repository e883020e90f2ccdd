-- A page of the user's index.
-- ARGV[1]           how many
-- ARGV[2], ARGV[3]  the score and id to start after, if any
-- Reply             ids and scores, greatest first. If that id has moved, all its ties are included.
if allow_when_full() then prune_index(clock()) end
local start, count = 0, tonumber(ARGV[1])
if ARGV[2] then
  if tonumber(call('ZSCORE', ACTIVE, ARGV[3])) == tonumber(ARGV[2]) then
    start = call('ZREVRANK', ACTIVE, ARGV[3]) + 1
  else
    start = call('ZCOUNT', ACTIVE, '(' .. ARGV[2], '+inf')
    count = count + call('ZCOUNT', ACTIVE, ARGV[2], ARGV[2])
  end
end
return call('ZREVRANGE', ACTIVE, start, start + count - 1, 'WITHSCORES')
