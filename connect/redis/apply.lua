#!lua
-- Applies a batch of changes, all or none. Redis does not roll a script back, so
-- this one works out every new value and checks its rights before the first
-- write. The line above makes a server that is full or read-only refuse it whole.
--
-- KEYS: the marker, if there is one, and then the key of each change.
-- ARGV: '1' if there is a marker; partition, lineage, txid, attempt; the least attempt
--       that the txid before may be at; the mode; '1' to refuse a first batch that adds to
--       what exists; '1' if the txid before was provisional, and so never came here;
--       then kind, field and value of each change.
-- Modes: 'write'; 'wary', which also refuses a sum that comes near the limit; and 'peek',
--        which writes nothing and returns what the cell of each change holds before the batch.
-- Returns: nothing, or what a refusal is about ('value', 'doubt' or 'marker') and its reason.
local marker = ARGV[1] == '1' and KEYS[1]
local partition, lineage, txid, attempt, previousAttempt = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local mode, doubt = ARGV[7], ARGV[8] == '1'
local previous = txid - (ARGV[9] == '1' and 2 or 1)
local version = '1'
local laneField, undoField = 'lane:' .. partition, 'undo:' .. partition

local subject, refusal = 'marker', nil
local function refuse(format, ...)
  refusal = string.format(format, ...)
  error(refusal)
end

local function quoted(text) return (string.gsub(cjson.encode(text), '\\/', '/')) end

-- Lua's numbers are exact to 53 bits, so an int64 is worked on as high * billion + low.
local billion = 1e9

local function split(text)
  local sign, digits = string.match(text, '^(-?)([1-9]%d*)$')
  if text == '0' then return 0, 0 end
  if not digits or #digits > 19 then return end
  local high, low = tonumber(string.sub(digits, 1, -10)) or 0, tonumber(string.sub(digits, -9))
  if sign == '-' then return -high, -low end
  return high, low
end

local function join(high, low)
  local negative = high * billion + low < 0
  if negative then high, low = -high, -low end
  high, low = high + math.floor(low / billion), low % billion
  if high > 9223372036 or high == 9223372036 and low > (negative and 854775808 or 854775807) then return end
  return (negative and '-' or '') .. (high > 0 and string.format('%d%09d', high, low) or string.format('%d', low))
end

-- A cell is a counter, whose field is false, or a field of a hash. Its value is false while it does not exist.
local cells, byKey = {}, {}

local function nameOf(cell)
  return (cell.field and 'field ' .. quoted(cell.field) .. ' of key ' or 'key ') .. quoted(cell.key)
end

local function load(key, field)
  byKey[key] = byKey[key] or {}
  local fields = byKey[key]
  if not fields[field] then
    local value
    if field then value = redis.pcall('HGET', key, field) else value = redis.pcall('GET', key) end
    local misfit = type(value) == 'table'
    if misfit and not string.find(value.err, '^WRONGTYPE') then error(value) end
    value = not misfit and value
    fields[field] = { key = key, field = field, value = value, stored = value, misfit = misfit, amounts = {} }
    cells[#cells + 1] = fields[field]
  end
  return fields[field]
end

local function cellAt(key, field)
  if byKey[key] and (byKey[key][false] ~= nil) ~= (field == false) then
    refuse('key %s is used both as a counter and as a hash; use a key for each', quoted(key))
  end
  local cell = load(key, field)
  if cell.misfit then refuse('key %s is not a %s; delete it, or use another key', quoted(key), field and 'hash' or 'counter') end
  return cell
end

-- A cell's amounts lead from what is stored to its value, unless it has been set.
local function add(cell, amount)
  local high, low = split(cell.value or '0')
  if not high then refuse('%s does not hold an integer; delete it, or count elsewhere', nameOf(cell)) end
  local moreHigh, moreLow = split(amount)
  cell.value = join(high + moreHigh, low + moreLow)
  if not cell.value or mode == 'wary' and subject == 'value' and math.abs(high) > 4e9 then
    refuse('%s would overflow 64 bits; count in a larger unit', nameOf(cell))
  end
  if cell.amounts then table.insert(cell.amounts, amount) end
end

local function subtract(cell, amount)
  local high, low = split(amount)
  local opposite = join(-high, -low)
  if not opposite then add(cell, '1') end
  add(cell, opposite or '9223372036854775807')
end

local function set(cell, value) cell.value, cell.amounts = value, nil end

local function damaged()
  refuse('the marker %s is damaged; restore Redis from a backup, or delete the marker and the results and reset the state', quoted(marker))
end

local function decoded(text)
  local ok, value = pcall(cjson.decode, text)
  if not ok or type(value) ~= 'table' then damaged() end
  return value
end

-- Returns true if an earlier attempt at this txid is applied.
local function checkMarker()
  local kind = redis.call('TYPE', marker).ok
  if kind ~= 'hash' and kind ~= 'none' then damaged() end
  local found, lane = unpack(redis.call('HMGET', marker, 'version', laneField))
  if found and found ~= version then
    refuse('the marker %s has format version %s, and this gale reads version %s; upgrade gale', quoted(marker), quoted(found), version)
  end
  local accept = string.format('to go on with the results as they are, run HSET %s %s accept', quoted(marker), quoted(laneField))
  for _, field in ipairs(redis.call('HKEYS', marker)) do
    if string.sub(field, 1, 5) == 'lane:' and (field == 'lane:') ~= (partition == '') then
      refuse('the job has changed between one lane and a lane per partition, so a batch left open by the old lanes would count twice; run it as before and stop it cleanly, then run DEL %s', quoted(marker))
    end
  end
  if lane == 'accept' then return false end
  if not lane then
    if txid == 1 then return false end
    refuse('txid %d is next, but Redis has no record of the batches before it: it lost its data, or this committer is new; reset the state and delete the results to count again, or, %s', txid, accept)
  end
  lane = decoded(lane)
  local at, by = tonumber(lane.txid), tonumber(lane.attempt)
  if not (found and at and by and type(lane.lineage) == 'string') then damaged() end
  if lane.lineage ~= lineage then
    refuse("the results were written before the lane's state was lost or reset, so the input would count twice; restore that state, or delete the results and the marker %s", quoted(marker))
  elseif at > txid or at == txid and by > attempt then
    refuse('Redis is already at txid %d, attempt %d: another run has taken over, or the store was restored from an older backup; use the newer state', at, by)
  elseif at < previous or at == previous and by < previousAttempt then
    refuse('txid %d is next, but Redis is back at txid %d, attempt %d: it lost recent writes; reset the state and delete the results and the marker to count again, or, %s', txid, at, by, accept)
  end
  return at == txid
end

-- A step is {'add', key, field, amount, whether the cell existed} or {'set', key, field, value, the value before}.
local function undo(steps)
  for _, step in ipairs(steps) do
    if type(step) ~= 'table' or #step ~= 5 or type(step[2]) ~= 'string' or type(step[4]) ~= 'string' then damaged() end
    if step[3] and type(step[3]) ~= 'string' then damaged() end
    local cell = load(step[2], step[3])
    if step[1] == 'add' and split(step[4]) then
      -- One that has expired, or was replaced, has taken the amount with it.
      if cell.value and split(cell.value) then subtract(cell, step[4]) end
      if cell.value == '0' and not step[5] then cell.value = false end
    elseif step[1] ~= 'set' or step[5] and type(step[5]) ~= 'string' then
      damaged()
    elseif cell.value == step[4] then
      set(cell, step[5])
    end
  end
end

local function plan()
  if marker and checkMarker() then undo(decoded(redis.call('HGET', marker, undoField))) end
  doubt = doubt and redis.call('EXISTS', marker) == 0
  subject = 'value'
  local steps, first = {}, marker and 1 or 0
  for i = 1, #KEYS - first do
    local key, kind, value = KEYS[first + i], ARGV[7 + 3 * i], ARGV[9 + 3 * i]
    local field = kind ~= 'counter' and ARGV[8 + 3 * i]
    local cell = (mode == 'peek' and load or cellAt)(key, field)
    if mode == 'peek' then
      steps[i] = cell.misfit and 0 or cell.value
    elseif kind ~= 'set' then
      if doubt and cell.value then
        subject = 'doubt'
        refuse('%s exists', nameOf(cell))
      end
      steps[#steps + 1] = { 'add', cell.key, cell.field, value, cell.value ~= false }
      add(cell, value)
    else
      -- Sums can be undone in any order. A value that another lane may have set since cannot.
      if partition == '' then steps[#steps + 1] = { 'set', cell.key, cell.field, value, cell.value } end
      set(cell, value)
    end
  end
  if mode == 'peek' then return steps end

  local writes = {}
  for _, cell in ipairs(cells) do
    if cell.value == cell.stored then -- nothing to write
    elseif not cell.value then
      writes[#writes + 1] = cell.field and { 'HDEL', cell.key, cell.field } or { 'DEL', cell.key }
    elseif not cell.field then
      writes[#writes + 1] = { 'SET', cell.key, cell.value, 'KEEPTTL' }
    elseif not (cell.amounts and cell.stored) then
      writes[#writes + 1] = { 'HSET', cell.key, cell.field, cell.value }
    else -- HSET would clear the field's expiry
      for _, amount in ipairs(cell.amounts) do writes[#writes + 1] = { 'HINCRBY', cell.key, cell.field, amount } end
    end
  end
  if marker then
    local lane = string.format('{"lineage":%s,"txid":%s,"attempt":%s}', quoted(lineage), ARGV[4], ARGV[5])
    writes[#writes + 1] = { 'HSET', marker, 'version', version, laneField, lane, undoField, #steps > 0 and cjson.encode(steps) or '[]' }
  end
  return writes
end

local planned, writes = pcall(plan)
if refusal then return { subject, refusal } end
if not planned then return redis.error_reply(type(writes) == 'table' and writes.err or writes) end
if mode == 'peek' then return { 'cells', writes } end
for _, write in ipairs(writes) do
  if not redis.acl_check_cmd(unpack(write)) then
    return redis.error_reply(string.format('NOPERM the user may not run %s on key %s, so nothing was written; grant that', write[1], quoted(write[2])))
  end
end
for _, write in ipairs(writes) do redis.call(unpack(write)) end
return {}
