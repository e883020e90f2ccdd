-- ARGV[1], ARGV[2]  a log, and the end of its lease
-- ARGV[3]           the delay before its next visit, if it is to have one
-- Reply             1
if tonumber(call('ZSCORE', AGENDA, ARGV[1])) == tonumber(ARGV[2]) then
  set_visit(ARGV[1], ARGV[3] and after(ARGV[3]))
end
return 1
