# Keeps Ruby's parser, regular expressions, numbers and collector busy: work.rb ROUNDS
require "json"
require "ripper"

text = File.read($LOADED_FEATURES.grep(/json.common/).first)
Integer(ARGV[0]).times do |round|
  RubyVM::InstructionSequence.compile(text)
  words = Ripper.tokenize(text).grep(/\w+/).sort_by(&:downcase)
  counts = words.tally.to_h { |word, count| [word.encode("UTF-16LE").unpack1("H*"), format("%.3f", count / 7.0)] }
  raise unless Marshal.load(Marshal.dump(counts)) == JSON.parse(JSON.generate(counts))
  (3**5000 / 7**900 + Rational(round, 9).round).to_s
  Integer(words[0]) rescue catch(:out) { words.each_cons(2) { |a, b| throw :out if a == b } }
end
