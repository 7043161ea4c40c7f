# Keeps Perl's parser, regular expressions, hashes and sorting busy: work.pl ROUNDS
use strict;

open my $file, '<', $INC{'strict.pm'} or die $!;
my $text = join '', <$file>;
for my $round (1 .. $ARGV[0]) {
    my %counts;
    $counts{lc $1}++ while $text =~ /(\w+)(?=\W)/g;
    my @words = sort { $counts{$b} <=> $counts{$a} or $a cmp $b } keys %counts;
    (my $copy = $text) =~ s/(\$\w+|\d+)/sprintf '%s:%5.2f', reverse($1), $round \/ 3/ge;
    my $code = eval 'sub { ' . join(' + ', map { "length('$_')" } @words) . ' }' or die $@;
    eval { die {code => $code->(), packed => pack 'N/a*', $copy} };
}
