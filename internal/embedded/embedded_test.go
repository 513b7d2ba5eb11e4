package embedded

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/gate/gate/core/store"
	"github.com/gate/gate/internal/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t testing.TB, folder string) *File {
	f, err := Open(folder)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func read(t *testing.T, table *Table, key store.Key) store.Record {
	records, err := table.Read(t.Context(), key)
	require.NoError(t, err)
	return records[0]
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, t.TempDir()).Table("t") })
}

func TestRecordsOutliveTheFileBeingClosedAndStayInTheirTable(t *testing.T) {
	folder, write := filepath.Join(t.TempDir(), "made", "on demand"), storetest.Write("a", store.Absent, "1")
	f, err := Open(folder)
	require.NoError(t, err)
	require.NoError(t, f.Table("one").Swap(t.Context(), write))
	require.NoError(t, f.Check(t.Context()))
	require.NoError(t, f.Close())
	require.ErrorIs(t, f.Table("one").Swap(t.Context(), write), errClosed)
	require.ErrorIs(t, f.Check(t.Context()), errClosed)

	f = open(t, folder)
	assert.Equal(t, write.Record, read(t, f.Table("one"), write.Key))
	assert.False(t, read(t, f.Table("other"), write.Key).Exists())
}

func commits(t *testing.T, f *File) (n int) {
	require.NoError(t, f.db.View(func(tx *bolt.Tx) error {
		n = tx.ID()
		return nil
	}))
	return n
}

// stalled returns a File whose writer does not run until start is called, as if
// it were in a slow commit.
func stalled(t *testing.T) (f *File, start func()) {
	f, err := Open(t.TempDir())
	require.NoError(t, err)
	close(f.closing)
	<-f.closed
	f.closing, f.closed = make(chan struct{}), make(chan struct{})
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f, func() { go f.commitSwaps() }
}

func TestWaitingSwapsShareOneCommitAndAreJudgedOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := stalled(t)
		before := commits(t, f)
		var won atomic.Int64
		var swaps sync.WaitGroup
		for i := range 100 {
			swaps.Go(func() {
				if f.Table("t").Swap(t.Context(), storetest.Write(strconv.Itoa(i%50), store.Absent, "")) == nil {
					won.Add(1)
				}
			})
		}
		synctest.Wait()
		start()
		swaps.Wait()
		assert.EqualValues(t, 50, won.Load())
		assert.Equal(t, before+1, commits(t, f))
	})
}

func TestASwapThatTimesOutInTheQueueIsNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := stalled(t)
		write := storetest.Write("a", store.Absent, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := f.Table("t").Swap(ctx, write)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NotErrorIs(t, err, store.ErrUnknown)
		start()
		synctest.Wait()
		assert.False(t, read(t, f.Table("t"), write.Key).Exists())
	})
}

func TestASwapThatTimesOutDuringItsCommitIsUnknown(t *testing.T) {
	f := open(t, t.TempDir())
	busy, err := f.db.Begin(true)
	require.NoError(t, err)
	write := storetest.Write("a", store.Absent, "")
	// Until the writer has taken one, a swap may still be in the queue.
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		return errors.Is(f.Table("t").Swap(ctx, write), store.ErrUnknown)
	}, time.Minute, time.Millisecond)
	require.NoError(t, busy.Rollback())
	require.NoError(t, f.Check(t.Context()))
	assert.Equal(t, write.Record, read(t, f.Table("t"), write.Key))
}

func TestSweepDeletesOnlyWhatHasExpired(t *testing.T) {
	table, now := open(t, t.TempDir()).Table("t"), time.Unix(2_000_000_000, 0)
	require.NoError(t, table.Sweep(t.Context(), now))
	var writes []store.Write
	var keys []store.Key
	for i := range 2*sweepStep + 1 {
		keys = append(keys, storetest.Key(strconv.Itoa(i)))
		writes = append(writes, store.Write{Key: keys[i], Record: store.NewRecord(nil, now.Add(-time.Duration(i%2)*time.Second))})
	}
	for some := range slices.Chunk(writes, store.MaxWrites) {
		require.NoError(t, table.Swap(t.Context(), some...))
	}
	require.NoError(t, table.Sweep(t.Context(), now))
	records, err := table.Read(t.Context(), keys...)
	require.NoError(t, err)
	for i, record := range records {
		require.Equal(t, i%2 == 0, record.Exists(), keys[i])
	}

	// A record that is replaced between a sweep's look and its delete stays.
	require.NoError(t, table.deleteExpired([][]byte{[]byte(keys[0])}, now))
	assert.True(t, read(t, table, keys[0]).Exists())
}

func TestASecondGateIsToldWhoHoldsTheFile(t *testing.T) {
	folder := t.TempDir()
	open(t, folder)
	_, err := Open(folder)
	assert.ErrorContains(t, err, "another Gate holds "+filepath.Join(folder, FileName))
}

func put(bucket, key string, value []byte) func(*bolt.Tx) error {
	return func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte(bucket))
		if err != nil {
			return err
		}
		return b.Put([]byte(key), value)
	}
}

func TestAFileThatThisGateCannotReadIsRefusedAndLeftAlone(t *testing.T) {
	boltFile := func(fill func(*bolt.Tx) error) []byte {
		path := filepath.Join(t.TempDir(), "file")
		db, err := bolt.Open(path, 0o600, nil)
		require.NoError(t, err)
		require.NoError(t, errors.Join(db.Update(fill), db.Close()))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return content
	}
	for message, content := range map[string][]byte{
		`it has format "2" and this Gate reads format 1`: boltFile(put(metaBucket, formatKey, []byte("2"))),
		"it is not a file that Gate wrote":               boltFile(put("theirs", "k", []byte("v"))),
		"invalid database":                               bytes.Repeat([]byte("not a database\n"), 2000),
	} {
		path := filepath.Join(t.TempDir(), FileName)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		_, err := Open(filepath.Dir(path))
		assert.ErrorContains(t, err, path+": "+message)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, after), message)
	}
}

// The sample stands for files in the field. Never write it again: a new format gets a new sample.
func TestAFileOfFormatOneOpens(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/format1")))
	f := open(t, folder)
	for _, name := range []string{"ratelimit", "idempotency", "quota"} {
		want := store.Record{Revision: store.Revision("REVISION-" + name), Expires: time.Unix(4102444800, 0), Data: store.Seal(1, []byte(name))}
		assert.Equal(t, want, read(t, f.Table(name), "sample/tenant/key"))
		require.NoError(t, f.Table(name).Swap(t.Context(), store.Write{Key: "sample/tenant/key", Expect: want.Revision, Record: store.NewRecord(nil, want.Expires)}))
	}
}

func TestADamagedValueIsCorruptIsKeptAndCanBeReplaced(t *testing.T) {
	f, good := open(t, t.TempDir()), storetest.Write("a", store.Absent, "payload")
	table, value := f.Table("t"), encode(good.Record)
	for i := range value {
		flipped := bytes.Clone(value)
		flipped[i] ^= 0x80
		for _, damage := range [][]byte{flipped, value[:i]} {
			require.NoError(t, f.db.Update(put(table.bucket, string(good.Key), damage)))
			require.NoError(t, table.Sweep(t.Context(), time.Now()))
			record := read(t, table, good.Key)
			require.True(t, record.Exists(), "byte %d", i)
			_, err := record.Open()
			require.ErrorIs(t, err, store.ErrCorrupt, "byte %d", i)
			require.NoError(t, table.Swap(t.Context(), storetest.Write("a", record.Revision, "")))
		}
	}
}

func FuzzValue(f *testing.F) {
	f.Add(encode(storetest.Write("a", store.Absent, "payload").Record))
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, value []byte) {
		record := peek(append([]byte{}, value...))
		require.True(t, record.Exists())
		if record.Revision != damaged.Revision {
			assert.Equal(t, value, encode(record))
		}
	})
}

func BenchmarkSwap(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(strconv.Itoa(callers)+" callers", func(b *testing.B) {
			table := open(b, b.TempDir()).Table("t")
			var next atomic.Int64
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						assert.NoError(b, table.Swap(b.Context(), storetest.Write(strconv.FormatInt(i, 10), store.Absent, "payload")))
					}
				})
			}
			wg.Wait()
		})
	}
}
