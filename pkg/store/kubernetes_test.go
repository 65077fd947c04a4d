package store

import (
	"context"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
	upstream "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"
)

// notApplicable gives the reason for each of Kubernetes' storage tests that is not run.
var notApplicable = map[string]string{
	"RunTestGetListWithErrorAggregation": "expects the error type that etcd3's private wrapper for unsafe deletion returns",
	"RunTestWatchWithUnsafeDelete":       "expects the status that etcd3 gives for its private type of error; here the watch ends with an internal error",
}

type suiteTest func(context.Context, *testing.T, *subject)

func plain(test func(context.Context, *testing.T, storage.Interface)) suiteTest {
	return func(ctx context.Context, t *testing.T, s *subject) { test(ctx, t, s) }
}

func transforming(test func(context.Context, *testing.T, upstream.InterfaceWithPrefixTransformer)) suiteTest {
	return func(ctx context.Context, t *testing.T, s *subject) { test(ctx, t, s) }
}

func compacting(test func(context.Context, *testing.T, storage.Interface, upstream.Compaction)) suiteTest {
	return func(ctx context.Context, t *testing.T, s *subject) { test(ctx, t, s, s.compact) }
}

func counting(test func(context.Context, *testing.T, storage.Interface, upstream.CallsValidation)) suiteTest {
	return func(ctx context.Context, t *testing.T, s *subject) { test(ctx, t, s, s.checkReads) }
}

func failing(test func(context.Context, testing.TB, storage.Interface, func(bool))) suiteTest {
	return func(ctx context.Context, t *testing.T, s *subject) { test(ctx, t, s, s.failing.Store) }
}

var suite = map[string]suiteTest{
	"RunSendInitialEventsBackwardCompatibility":                         plain(upstream.RunSendInitialEventsBackwardCompatibility),
	"RunWatchErrorIsBlockingFurtherEvents":                              transforming(upstream.RunWatchErrorIsBlockingFurtherEvents),
	"RunTestCreateWithTTL":                                              plain(upstream.RunTestCreateWithTTL),
	"RunTestCreateWithKeyExist":                                         plain(upstream.RunTestCreateWithKeyExist),
	"RunTestGet":                                                        plain(upstream.RunTestGet),
	"RunTestUnconditionalDelete":                                        plain(upstream.RunTestUnconditionalDelete),
	"RunTestConditionalDelete":                                          plain(upstream.RunTestConditionalDelete),
	"RunTestDeleteWithSuggestion":                                       plain(upstream.RunTestDeleteWithSuggestion),
	"RunTestDeleteWithSuggestionAndConflict":                            plain(upstream.RunTestDeleteWithSuggestionAndConflict),
	"RunTestDeleteWithConflict":                                         plain(upstream.RunTestDeleteWithConflict),
	"RunTestDeleteWithSuggestionOfDeletedObject":                        plain(upstream.RunTestDeleteWithSuggestionOfDeletedObject),
	"RunTestValidateDeletionWithSuggestion":                             plain(upstream.RunTestValidateDeletionWithSuggestion),
	"RunTestValidateDeletionWithOnlySuggestionValid":                    plain(upstream.RunTestValidateDeletionWithOnlySuggestionValid),
	"RunTestPreconditionalDeleteWithSuggestion":                         plain(upstream.RunTestPreconditionalDeleteWithSuggestion),
	"RunTestPreconditionalDeleteWithOnlySuggestionPass":                 plain(upstream.RunTestPreconditionalDeleteWithOnlySuggestionPass),
	"RunTestGetListRecursivePrefix":                                     plain(upstream.RunTestGetListRecursivePrefix),
	"RunTestGuaranteedUpdateWithTTL":                                    plain(upstream.RunTestGuaranteedUpdateWithTTL),
	"RunTestGuaranteedUpdateWithConflict":                               plain(upstream.RunTestGuaranteedUpdateWithConflict),
	"RunTestGuaranteedUpdateWithSuggestionAndConflict":                  plain(upstream.RunTestGuaranteedUpdateWithSuggestionAndConflict),
	"RunTestListPaging":                                                 plain(upstream.RunTestListPaging),
	"RunTestNamespaceScopedList":                                        plain(upstream.RunTestNamespaceScopedList),
	"RunTestKeySchema":                                                  plain(upstream.RunTestKeySchema),
	"RunTestWatch":                                                      plain(upstream.RunTestWatch),
	"RunTestDeleteTriggerWatch":                                         plain(upstream.RunTestDeleteTriggerWatch),
	"RunTestWatchFromNonZero":                                           plain(upstream.RunTestWatchFromNonZero),
	"RunTestDelayedWatchDelivery":                                       plain(upstream.RunTestDelayedWatchDelivery),
	"RunTestWatchContextCancel":                                         plain(upstream.RunTestWatchContextCancel),
	"RunTestWatcherTimeout":                                             plain(upstream.RunTestWatcherTimeout),
	"RunTestWatchDeleteEventObjectHaveLatestRV":                         plain(upstream.RunTestWatchDeleteEventObjectHaveLatestRV),
	"RunTestWatchInitializationSignal":                                  plain(upstream.RunTestWatchInitializationSignal),
	"RunTestClusterScopedWatch":                                         plain(upstream.RunTestClusterScopedWatch),
	"RunTestNamespaceScopedWatch":                                       plain(upstream.RunTestNamespaceScopedWatch),
	"RunTestOptionalWatchBookmarksWithCorrectResourceVersion":           plain(upstream.RunTestOptionalWatchBookmarksWithCorrectResourceVersion),
	"RunWatchSemantics":                                                 plain(upstream.RunWatchSemantics),
	"RunWatchSemanticInitialEventsExtended":                             plain(upstream.RunWatchSemanticInitialEventsExtended),
	"RunWatchListMatchSingle":                                           plain(upstream.RunWatchListMatchSingle),
	"RunTestListResourceVersionMatch":                                   transforming(upstream.RunTestListResourceVersionMatch),
	"RunTestGuaranteedUpdateChecksStoredData":                           transforming(upstream.RunTestGuaranteedUpdateChecksStoredData),
	"RunTestTransformationFailure":                                      transforming(upstream.RunTestTransformationFailure),
	"RunTestWatchError":                                                 transforming(upstream.RunTestWatchError),
	"RunTestListInconsistentContinuation":                               compacting(upstream.RunTestListInconsistentContinuation),
	"RunTestWatchFromZero":                                              compacting(upstream.RunTestWatchFromZero),
	"RunTestListContinuation":                                           counting(upstream.RunTestListContinuation),
	"RunTestListPaginationRareObject":                                   counting(upstream.RunTestListPaginationRareObject),
	"RunTestListContinuationWithFilter":                                 counting(upstream.RunTestListContinuationWithFilter),
	"RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError": failing(upstream.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError),
	"RunTestDeleteExpectedTransformOrDecodeError":                       failing(upstream.RunTestDeleteExpectedTransformOrDecodeError),
	"RunTestCreate": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestCreate(ctx, t, s, s.checkStored)
	},
	"RunTestGuaranteedUpdate": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestGuaranteedUpdate(ctx, t, s, s.checkStored)
	},
	"RunTestList": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestList(ctx, t, s, s.compact, false, nil)
	},
	"RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(ctx, t, s)
	},
	"RunTestConsistentList": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestConsistentList(ctx, t, s, s.advance, false, true, false)
	},
	"RunTestGetListNonRecursive": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestGetListNonRecursive(ctx, t, s.advance, s)
	},
	"RunTestGetListWithoutErrorAggregation": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestGetListWithoutErrorAggregation(ctx, t, s, errors.New("bits flipped"))
	},
	"RunTestStats": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestStats(ctx, t, s, podCodec, s.prefix, true)
	},
	"RunTestCompactRevision": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestCompactRevision(ctx, t, s, s.advance, s.compact)
	},
	"RunOptionalTestProgressNotify": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunOptionalTestProgressNotify(ctx, t, s, s.advance)
	},
	"RunTestWatchDispatchBookmarkEvents": func(ctx context.Context, t *testing.T, s *subject) {
		upstream.RunTestWatchDispatchBookmarkEvents(ctx, t, s, true)
	},
}

func TestKubernetesStorageSuite(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			// RunTestGet's object lives for a second, so its subtests cannot queue behind the others.
			// The RunWatch tests set a feature gate, which is global.
			if name != "RunTestGet" && !strings.HasPrefix(name, "RunWatch") {
				t.Parallel()
			}
			options := Options{}
			if strings.Contains(name, "Bookmark") || strings.Contains(name, "ProgressNotify") {
				options.BookmarkInterval = 50 * time.Millisecond
			}
			test(t.Context(), t, newSubject(open(t, t.TempDir(), options)))
		})
	}
}

func TestEveryKubernetesTestIsRunOrExcused(t *testing.T) {
	source, _ := goruntime.FuncForPC(reflect.ValueOf(upstream.RunTestGet).Pointer()).FileLine(reflect.ValueOf(upstream.RunTestGet).Pointer())
	files, err := filepath.Glob(filepath.Join(filepath.Dir(source), "*.go"))
	require.NoError(t, err)
	var names []string
	for _, file := range files {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, declaration := range parsed.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil &&
				strings.HasPrefix(f.Name.Name, "Run") && !strings.HasPrefix(f.Name.Name, "RunBenchmark") {
				names = append(names, f.Name.Name)
			}
		}
	}
	require.ElementsMatch(t, names, slices.AppendSeq(slices.Collect(maps.Keys(suite)), maps.Keys(notApplicable)))
}

// subject is a storage with the hooks that Kubernetes' tests ask for. It is its own transformer, so that they can swap that.
type subject struct {
	*resource
	prefix  *upstream.PrefixTransformer
	active  atomic.Pointer[value.Transformer]
	failing atomic.Bool
}

func newSubject(store *Store) *subject {
	s := &subject{resource: pods(store), prefix: upstream.NewPrefixTransformer([]byte("test!"), false)}
	s.active.Store(new(value.Transformer(s.prefix)))
	s.transformer = s
	return s
}

func (s *subject) TransformToStorage(ctx context.Context, data []byte, path value.Context) ([]byte, error) {
	return (*s.active.Load()).TransformToStorage(ctx, data, path)
}

func (s *subject) TransformFromStorage(ctx context.Context, data []byte, path value.Context) ([]byte, bool, error) {
	if s.failing.Load() {
		return nil, false, errors.New("unreadable")
	}
	return (*s.active.Load()).TransformFromStorage(ctx, data, path)
}

func (s *subject) UpdateTransformer(modify upstream.TransformerModifier) (restore func()) {
	previous := s.active.Swap(new(modify(*s.active.Load())))
	return func() { s.active.Store(previous) }
}

func (s *subject) UpdatePrefixTransformer(modify upstream.PrefixTransformerModifier) (restore func()) {
	return s.UpdateTransformer(func(value.Transformer) value.Transformer {
		return modify(upstream.NewPrefixTransformer([]byte("test!"), false))
	})
}

func (s *subject) checkStored(_ context.Context, t *testing.T, key string) {
	stored, _, err := s.store.get(key)
	require.NoError(t, err)
	object, err := runtime.Decode(podCodec, stored.data[len("test!"):])
	require.NoError(t, err)
	require.Empty(t, object.(*example.Pod).ResourceVersion)
	require.Empty(t, object.(*example.Pod).GetSelfLink())
}

func (s *subject) checkReads(t *testing.T, _, objects uint64) {
	require.Equal(t, objects, s.prefix.GetReadsAndReset())
}

func (s *subject) advance(_ context.Context, t *testing.T) int64 {
	other := storageAt(s.store, "/other")
	revision, err := versioner.ObjectResourceVersion(put(t, other, pod("counter", int(s.store.history.position().head))))
	require.NoError(t, err)
	return int64(revision)
}

func (s *subject) compact(ctx context.Context, t *testing.T, resourceVersion string) {
	// The tests count on a compaction taking a revision, as it does in etcd.
	s.advance(ctx, t)
	revision, err := versioner.ParseResourceVersion(resourceVersion)
	require.NoError(t, err)
	h := s.store.history
	h.update(func() {
		for len(h.changes) > 0 && h.changes[0].revision <= revision {
			h.dropOldest()
		}
	})
}
