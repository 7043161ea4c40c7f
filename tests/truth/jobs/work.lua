-- Keeps LuaJIT's interpreter, parser, patterns and collector busy: work.lua ROUNDS
local function tree(depth)
  return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)}
end

for round = 1, tonumber(arg[1]) do
  local words = {}
  for i = 1, 300 do
    words[i] = string.format("w%x_%.2f", i * round % 997, math.sqrt(i))
  end
  table.sort(words, function(a, b) return a:reverse() < b:reverse() end)
  local text = table.concat(words, " "):gsub("(%a)(%d+)", function(letter, digits) return digits .. letter end)
  assert(loadstring("return #" .. string.format("%q", text))() == #text)
  setmetatable(tree(8), {__index = function(_, key) return key end})[round] = pcall(tostring, round)
end
