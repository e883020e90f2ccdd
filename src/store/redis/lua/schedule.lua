-- ARGV[1], ARGV[2]  a log, and the longest delay before its visit
-- Reply             the milliseconds until that visit
local at, latest = tonumber(call('ZSCORE', AGENDA, ARGV[1])), now + ARGV[2]
if not at or at > latest then
  at = latest
  set_visit(ARGV[1], at)
end
return math.max(at - now, 0)
