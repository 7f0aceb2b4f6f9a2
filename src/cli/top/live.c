#include "cli/top/live.h"

#include <curses.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "cli/top/draw.h"

#define CONTROL(letter) ((letter)&0x1f)

enum {
	ESCAPE = 0x1b,
	DELETE = 0x7f,
	HISTORY_BYTES = 16 << 20,
};

static const uint64_t windows[] = { 2 * SECOND, 10 * SECOND, 60 * SECOND, 600 * SECOND };

void live_init(struct live *live, const char *title, uint64_t window)
{
	*live = (struct live){ .title = title, .window = window, .first_window = window };
	live->history.longest = MAX(window, windows[ARRAY_COUNT(windows) - 1]);
	live->history.most_bytes = HISTORY_BYTES;
}

static void close_chain(struct live *live)
{
	VECTOR_EACH(key, &live->chain)
		free(key->data);
	VECTOR_DEINIT(&live->chain);
	free(TAKE(live->selected.data));
	live->cursor = 0;
}

void live_deinit(struct live *live)
{
	close_chain(live);
	live_tally_deinit(&live->tally);
	history_deinit(&live->history);
}

static uint32_t function_of(const struct live *live, const struct live_key *key)
{
	uint32_t id;

	if (key->data && intern_find(&live->history.functions, key->data, key->size, &id))
		return id;
	return UINT32_MAX;
}

static struct error *recount(struct live *live)
{
	AUTO_VECTOR VECTOR(uint32_t) chain = { 0 };
	struct live_query query = { .window = live->window,
				    .callees = live->callees && live->chain.count,
				    .search = live->search,
				    .order = live->order };
	uint32_t selected = function_of(live, &live->selected);

	VECTOR_EACH(key, &live->chain)
		TRY(VECTOR_PUSH(&chain, function_of(live, key)));
	query.chain = chain.items;
	query.chain_length = chain.count;
	TRY(live_tally_count(&live->tally, &live->history, &query));
	VECTOR_EACH(row, &live->tally.rows)
		if (row->id == selected)
			live->cursor = (size_t)(row - live->tally.rows.items);
	live->cursor = MIN(live->cursor, MAX(live->tally.rows.count, 1) - 1);
	return NULL;
}

struct error *live_add(struct live *live, const struct profile *profile, uint64_t duration)
{
	bool is_wanted = !live->is_paused && !live->was_reset;

	live->was_reset = false;
	if (!is_wanted)
		return NULL;
	live->tally.rows.count = 0;
	TRY(history_add(&live->history, profile, duration));
	return recount(live);
}

static struct error *move_cursor(struct live *live, long by)
{
	long last = (long)live->tally.rows.count - 1;
	const struct live_row *row;

	free(TAKE(live->selected.data));
	if (last < 0)
		return NULL;
	live->cursor = (size_t)MAX(0, MIN(last, (long)live->cursor + by));
	row = &live->tally.rows.items[live->cursor];
	live->selected.size = intern_size(&live->history.functions, row->id);
	live->selected.data = malloc(live->selected.size + 1);
	if (!live->selected.data)
		return error_no_memory();
	memcpy(live->selected.data, row->function, live->selected.size + 1);
	return NULL;
}

static struct error *recount_from_top(struct live *live)
{
	free(TAKE(live->selected.data));
	live->cursor = 0;
	return recount(live);
}

static struct error *open_row(struct live *live)
{
	TRY(move_cursor(live, 0));
	if (!live->selected.data)
		return NULL;
	/* Nothing calls a process. */
	if (!live->chain.count)
		live->callees =
			live->tally.rows.items[live->cursor].function->kind == LIVE_KIND_PROCESS;
	TRY(VECTOR_PUSH(&live->chain, live->selected));
	live->selected.data = NULL;
	live->search[0] = '\0';
	return recount_from_top(live);
}

static struct error *go_back(struct live *live)
{
	if (live->search[0]) {
		live->search[0] = '\0';
	} else if (live->chain.count) {
		free(live->selected.data);
		live->selected = live->chain.items[--live->chain.count];
	}
	return recount(live);
}

/* Between the callers and the callees of the function opened last. */
static struct error *turn_around(struct live *live)
{
	if (!live->chain.count) {
		TRY(open_row(live));
		live->callees = false;
	}
	if (!live->chain.count)
		return NULL;
	for (size_t i = 0; i + 1 < live->chain.count; i++)
		free(live->chain.items[i].data);
	live->chain.items[0] = live->chain.items[live->chain.count - 1];
	live->chain.count = 1;
	live->callees = !live->callees;
	return recount_from_top(live);
}

struct error *live_go_home(struct live *live)
{
	close_chain(live);
	live->search[0] = '\0';
	live->order = BY_SELF;
	return recount(live);
}

/* The next longer one, counting that of the command line. */
static uint64_t next_window(const struct live *live)
{
	uint64_t next = live->first_window > live->window ? live->first_window : UINT64_MAX;

	for (size_t i = 0; i < ARRAY_COUNT(windows); i++)
		if (windows[i] > live->window)
			next = MIN(next, windows[i]);
	return next == UINT64_MAX ? MIN(windows[0], live->first_window) : next;
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static struct error *type_search(struct live *live, int key)
{
	size_t length = strlen(live->search);

	if (is_enter(key) || key == KEY_UP || key == KEY_DOWN) {
		live->is_typing = false;
		return NULL;
	}
	if (key == ESCAPE || key == CONTROL('u')) {
		live->is_typing = key != ESCAPE;
		length = 0;
	} else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		/* All the bytes of a character. */
		while (length && (live->search[--length] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof live->search) {
		live->search[length++] = (char)key;
	}
	live->search[length] = '\0';
	return recount_from_top(live);
}

static struct error *sort_by(struct live *live, enum live_order order)
{
	live->order = order;
	return recount_from_top(live);
}

static struct error *press_in_table(struct live *live, int key)
{
	switch (is_enter(key) ? KEY_RIGHT : key) {
	case KEY_DOWN:
	case 'j':
		return move_cursor(live, 1);
	case KEY_UP:
	case 'k':
		return move_cursor(live, -1);
	case KEY_NPAGE:
		return move_cursor(live, live_visible_rows());
	case KEY_PPAGE:
		return move_cursor(live, -live_visible_rows());
	case KEY_HOME:
	case 'g':
		return recount_from_top(live);
	case KEY_END:
	case 'G':
		return move_cursor(live, (long)live->tally.rows.count);
	case KEY_RIGHT:
	case 'l':
		return open_row(live);
	case KEY_LEFT:
	case KEY_BACKSPACE:
	case DELETE:
	case ESCAPE:
	case 'h':
		return go_back(live);
	case '\t':
		return turn_around(live);
	case 's':
		return sort_by(live, BY_SELF);
	case 't':
		return sort_by(live, BY_TOTAL);
	case 'n':
		return sort_by(live, BY_NAME);
	case 'f':
		return sort_by(live, BY_FILE);
	case 'w':
		live->window = next_window(live);
		return recount(live);
	case 'r':
		history_deinit(&live->history);
		live->was_reset = true;
		return recount(live);
	case 'p':
	case ' ':
		live->is_paused = !live->is_paused;
		return NULL;
	case '/':
		live->is_typing = true;
		return type_search(live, CONTROL('u'));
	case 'o':
		live->page = PAGE_OUTPUT;
		return NULL;
	case '?':
	case KEY_F(1):
		live->page = PAGE_HELP;
		return NULL;
	case 'q':
		live->wants_to_quit = true;
		return NULL;
	default:
		return NULL;
	}
}

struct error *live_read_keys(struct live *live, bool *has_changed)
{
	for (int key; !live->wants_to_quit && (key = getch()) != ERR; *has_changed = true) {
		if (key == KEY_RESIZE || key == CONTROL('l'))
			clearok(curscr, true);
		else if (live->page != PAGE_TABLE)
			live->page = PAGE_TABLE;
		else if (live->is_typing)
			TRY(type_search(live, key));
		else
			TRY(press_in_table(live, key));
	}
	return NULL;
}
