// Native structures of many shapes. Each function makes one of about so many bytes, and `drop` frees it.
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

extern "C" void *PyMem_Malloc(size_t), PyMem_Free(void *);

namespace {

const size_t BUFFER = 64 << 10;

char *filled(size_t size) { return static_cast<char *>(memset(new char[size], 'x', size)); }

struct Structure {
    virtual ~Structure() {}
};

template <class Content> struct Holding : Structure {
    Content content{};
};

template <class Part> Structure *many(size_t count)
{
    auto *made = new Holding<std::vector<std::unique_ptr<Part>>>;
    while (count--)
        made->content.emplace_back(new Part);
    return made;
}

template <uintptr_t tag> struct Tagged {
    uintptr_t word = reinterpret_cast<uintptr_t>(filled(BUFFER)) | tag;
    ~Tagged() { delete[] reinterpret_cast<char *>(word & ~tag); }
};

struct PastHeader {
    char *data = filled(BUFFER) + 48;
    ~PastHeader() { delete[] (data - 48); }
};

struct Slice {
    char *data;
    size_t length = 100, skipped;
    Slice()
    {
        static size_t count;
        skipped = 1000 + 7 * count++;
        data = filled(BUFFER) + skipped;
    }
    ~Slice() { delete[] (data - skipped); }
};

struct Intrusive : Structure {
    struct Entry {
        char text[200];
        void *link;
    };
    void *first = nullptr;
    ~Intrusive()
    {
        while (char *link = static_cast<char *>(first)) {
            first = *static_cast<void **>(first);
            delete reinterpret_cast<Entry *>(link - offsetof(Entry, link));
        }
    }
};

// Hash tables with few of their slots in use. Their values come later, and may be all that is sampled.
struct Table : Structure {
    static const size_t SLOTS = 1 << 14, USED = 32;
    struct Slot {
        char key[40];
        char *value;
    };
    virtual Slot *slots() = 0;
    char *&value(size_t number) { return slots()[300 + number * 499].value; }
    void clear()
    {
        for (size_t i = 0; i < USED; i++)
            delete[] value(i);
    }
};

struct ZeroedTable : Table {
    Slot *first = new Slot[SLOTS]{};
    Slot *slots() override { return first; }
    ~ZeroedTable() { clear(), delete[] first; }
};

// As in Rust, the pointer is to the end of the slots, and empty ones are not cleared.
struct RustTable : Table {
    char *control = filled(SLOTS * (sizeof(Slot) + 1) + 16) + SLOTS * sizeof(Slot);
    size_t mask = SLOTS - 1;
    Slot *slots() override { return reinterpret_cast<Slot *>(control) - SLOTS; }
    ~RustTable() { clear(), delete[] reinterpret_cast<char *>(slots()); }
};

void *volatile innermost, *volatile registry;

template <class Pointer, int depth> Structure *nest(size_t bytes)
{
    if constexpr (depth == 0) {
        auto *made = new Holding<std::vector<char>>;
        made->content.assign(bytes, 'n');
        innermost = made;
        return made;
    } else {
        struct Part : Structure {
            char fields[16 * depth]{};
            std::vector<Pointer> parts;
        } *made = new Part;
        made->parts.emplace_back(nest<Pointer, depth - 1>(bytes));
        return made;
    }
}

// Each block begins with the address of the one before.
template <void *(*allocate)(size_t), void (*release)(void *)> struct Linked : Structure {
    void *last = nullptr;
    Linked(size_t bytes, size_t each)
    {
        for (; bytes >= each; bytes -= each)
            last = memcpy(memset(allocate(each), 'x', each), &last, sizeof last);
    }
    ~Linked()
    {
        while (void *block = last) {
            last = *static_cast<void **>(block);
            release(block);
        }
    }
};
using Arena = Linked<operator new, operator delete>;

// An allocator that hprof has never heard of.
struct Mapped : Holding<std::vector<std::pair<char *, size_t>>> {
    ~Mapped()
    {
        for (auto &buffer : content)
            madvise(buffer.first, buffer.second, MADV_DONTNEED);
    }
};

// As in autograd: each step keeps the one before, and the weights, which are the model's.
struct Model : Structure {
    std::shared_ptr<std::vector<char>> weights = std::make_shared<std::vector<char>>(4 << 20, 'w');
    const void *left_over[3] = {};
};

struct Step : Structure {
    std::shared_ptr<Step> before;
    std::shared_ptr<std::vector<char>> weights;
    const void *left_over = nullptr;
    std::vector<char> saved = std::vector<char>(400, 's');
};

struct Teeth : Structure {
    std::string teeth[2] = {std::string(20, 't'), std::string(20, 't')};
};

struct Toothed : Teeth, Step {};

struct Total : Holding<std::shared_ptr<Step>> {
    ~Total()
    {
        while (content)
            content = std::shared_ptr<Step>(content->before);
    }
};

struct Context {
    std::vector<std::vector<char>> cache;
} *context;

} // namespace

extern "C" {

void drop(Structure *structure) { delete structure; }

Structure *low_tags(size_t bytes) { return many<Tagged<3>>(bytes / BUFFER); }
Structure *high_tags(size_t bytes) { return many<Tagged<uintptr_t{0xABCD} << 48>>(bytes / BUFFER); }
Structure *past_headers(size_t bytes) { return many<PastHeader>(bytes / BUFFER); }
Structure *slices(size_t bytes) { return many<Slice>(bytes / BUFFER); }
Structure *wide_array(size_t bytes) { return many<Holding<char[48]>>(bytes / 64); }
Structure *arena(size_t bytes) { return new Arena(bytes, 8192); }
Structure *tiny_nodes(size_t bytes) { return new Arena(bytes, 24); }
Structure *pythons_allocator(size_t bytes) { return new Linked<PyMem_Malloc, PyMem_Free>(bytes, 256); }

Structure *intrusive_list(size_t bytes)
{
    auto *made = new Intrusive;
    for (size_t i = 0; i < bytes / sizeof(Intrusive::Entry); i++)
        made->first = &(new Intrusive::Entry{"", made->first})->link;
    return made;
}

Structure *tree(size_t bytes)
{
    auto *made = new Holding<std::map<size_t, std::string>>;
    for (size_t i = 0; i < bytes / 280; i++)
        made->content[i].assign(200, 't');
    return made;
}

Structure *hash_table(size_t bytes)
{
    auto *made = new Holding<std::unordered_map<size_t, std::string>>;
    for (size_t i = 0; i < bytes / 280; i++)
        made->content[i * 7919].assign(200, 'h');
    return made;
}

Structure *zeroed_table(size_t) { return new ZeroedTable; }
Structure *rust_table(size_t) { return new RustTable; }

void fill_table(Table *table, size_t bytes)
{
    for (size_t i = 0; i < Table::USED; i++)
        table->value(i) = filled(bytes / Table::USED);
}

// More pointers wait to be followed at once than any queue holds: first side by side, and then along a chain.
Structure *wide_then_deep(size_t bytes)
{
    auto chain = std::make_shared<Total>();
    for (size_t i = 0; i < bytes / 500; i++) {
        auto step = std::make_shared<Toothed>();
        step->before = chain->content;
        chain->content = step;
    }
    auto *made = new Holding<std::vector<std::unique_ptr<std::shared_ptr<Total>>>>;
    for (int i = 0; i < 30000; i++)
        made->content.emplace_back(new std::shared_ptr<Total>(chain));
    return made;
}

Structure *of_another_thread(size_t bytes)
{
    Structure *made;
    std::thread([&] { made = tree(bytes); }).join();
    return made;
}

Structure *own_allocator(size_t bytes)
{
    auto *made = new Mapped;
    char *next = static_cast<char *>(mmap(nullptr, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < bytes / BUFFER; i++)
        made->content.emplace_back(static_cast<char *>(memset(next += BUFFER, 'm', BUFFER)), BUFFER);
    return made;
}

Structure *model(size_t) { return new Model; }

// Stale pointers make the whole chain reachable from the model, and its newer half in fewer steps than by its owner.
Structure *total(Model *model, size_t bytes)
{
    auto *made = new Total;
    for (size_t i = 0, count = bytes / 500; i < count; i++) {
        std::shared_ptr<Step> step(new Step);
        if ((step->before = made->content) && i % 2)
            step->before->left_over = step.get();
        step->weights = model->weights;
        made->content = step;
        if (i == 1 || i == count / 2 || i == count - 2)
            model->left_over[i == 1 ? 0 : i == count / 2 ? 1 : 2] = step.get();
    }
    return made;
}

Structure *counted_buffer(size_t bytes)
{
    auto *made = new Holding<std::shared_ptr<std::vector<char>>>;
    made->content = std::make_shared<std::vector<char>>(bytes, 'c');
    return made;
}

Structure *share(Holding<std::shared_ptr<std::vector<char>>> *first)
{
    return new Holding<std::shared_ptr<std::vector<char>>>(*first);
}

// One buffer at the end of several unlike parts, as in a table. The parts hold each other with or without a count.
Structure *nested_with_counts(size_t bytes) { return nest<std::shared_ptr<Structure>, 6>(bytes); }
Structure *nested(size_t bytes) { return nest<std::unique_ptr<Structure>, 3>(bytes); }

// The address of the newest innermost part is left over in a small structure, or deep in the library's own.
Structure *with_stale_pointer(size_t)
{
    auto *made = new Holding<void **>;
    made->content = new void *[5]{nullptr, nullptr, nullptr, innermost};
    innermost = nullptr;
    return made;
}

void leave_pointer_in_registry()
{
    registry = new void *[5]{nullptr, new void *[7]{new void *[3]{nullptr, nullptr, new void *[9]{innermost}}}};
    innermost = nullptr;
}

// It points to the library's one context, and adds to the cache there.
Structure *user_of_context(size_t bytes)
{
    auto *made = new Holding<Context *>;
    made->content = context = context ? context : new Context;
    context->cache.emplace_back(bytes, 'g');
    return made;
}

// The block that held the lost pointer is free, and still holds it. What is returned points to that block.
Structure *lose(size_t bytes)
{
    auto *made = new Holding<void *>;
    auto *freed = new Holding<Structure *[8]>;
    freed->content[5] = arena(bytes);
    made->content = freed;
    delete freed;
    return made;
}

// Likewise, but the free block links to another, from a page whose number leaves that link aligned like a pointer.
Structure *lose_behind_link(size_t bytes)
{
    auto *made = new Holding<void *>;
    Structure *lost = arena(bytes);
    Holding<Structure *[40]> *other = new Holding<Structure *[40]>, *freed;
    do
        freed = new Holding<Structure *[40]>;
    while (reinterpret_cast<uintptr_t>(freed) >> 12 & 15);
    freed->content[5] = lost;
    made->content = freed;
    delete other;
    delete freed;
    return made;
}
}
