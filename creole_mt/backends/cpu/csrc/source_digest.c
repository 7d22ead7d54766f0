/* setup.py passes a hash of this folder's files. ops.py looks for it, so that it never calls a stale build. */
#define QUOTED(text) #text
#define EXPANDED(macro) QUOTED(macro)

const char source_digest[] = EXPANDED(SOURCE_DIGEST);
