"""The numbers by which pointers are weighed. Doubt is in bits: one more makes a pointer half as likely."""

from typing import Final

# A header, a base class or the padding for alignment comes before what a pointer means by no more than this.
SHALLOW_BYTES: Final = 64
# Such a pointer is real if this share of those in its field go as far in. A deeper one is real if this share
# of the blocks of one kind, and at least so many, are pointed into at the very same place, as an intrusive
# list's are.
LEAST_AGREEMENT: Final = 0.25
LEAST_ALIKE: Final = 8
# A larger block without a class is taken for an array, where one offset is like another.
LARGEST_STRUCTURE: Final = 1024
# So many pointers of one pattern are no accident. More say nothing further, as a loop repeats its accidents
# too.
ENOUGH_ALIKE: Final = 64
# Blocks of one size are of many types, so it says little if their pointers disagree.
LEAST_AGREEMENT_BY_SIZE: Final = 1 / 8

# A stale pointer seldom hits the start of a block, and nearly every block has a real one that does.
INTERIOR_DOUBT: Final = 2
DEEP_DOUBT: Final = 4
# What is left of the doubt if the buffer's length follows. A dangling pointer has that of an earlier buffer.
LEFT_BY_LENGTH: Final = 0.4
# A reference with a count needs no others like it, since a stale one has seldom survived whole.
MOST_DOUBT_IF_COUNTED: Final = 3
# From this doubt on, a pointer has too few like it to judge by.
LEAST_DOUBT_IF_RARE: Final = 3.5
# It then takes on a share of the doubt of the way that leads to it, since a large and varied structure has
# more stale pointers than a small one has real ones.
SHARE_OF_WAY: Final = 0.2
MOST_DOUBT_OF_WAY: Final = 8
# It also gains a bit for each doubling of a block without a class, which may be a queue with spare room.
FEW_BYTES: Final = 64
MOST_DOUBLINGS: Final = 3
# An int may be an address that the program only noted, so any pointer in a structure is better.
NUMBER_DOUBT: Final = 24
# What an object that a root leads to holds is seldom freed by anything else. Global variables list blocks
# that objects own, and a library may keep an object for as long as that object's block.
UNROOTED_DOUBT: Final = 4
# But a global variable does own a block that more than so many pointers lead to, none of them an object's.
POPULAR: Final = 8
# A block that only pointers with so much doubt lead to may have been freed, and then its own are stale too.
DOUBTFUL_WAY: Final = 10.5
DOUBTFUL_WAY_DOUBT: Final = 3
# A second pointer to a block is shown as another holder if it has at most so much more doubt than the first.
MOST_EXTRA_DOUBT: Final = 1
# An object's own pointer has no doubt. Beside it, one counts that is the only one of its pattern, and its
# field's.
MOST_DOUBT_BESIDE_NONE: Final = 7
# A buffer may hang by a cached pointer to its data, and not below the shared block that counts its users.
# That block leads to it in so many steps.
STEPS_FROM_SHARED_BLOCK: Final = 3

# A piece that is mostly free, or mostly in blocks that were not found, has no owner.
LEAST_SHARE_OF_PIECE: Final = 0.5
