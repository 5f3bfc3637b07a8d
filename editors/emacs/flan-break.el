;;; flan-break.el --- The break buffer of a stopped Flan program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The condition, the threads, and one thread's restarts and stack, in the
;; manner of SLY's debugger.
;; Each line's text properties say what it stands for.

;;; Code:

(require 'flan-eval)
(require 'flan-server)
(require 'seq)

(defconst flan--break-buffer "*flan-break*")

(defvar-local flan--thread nil
  "The id of the thread that the break buffer shows.")

(defvar flan-break-mode-map
  (let ((map (make-sparse-keymap)))
    (dotimes (digit 10)
      (define-key map (number-to-string digit) #'flan-break-digit))
    (define-key map (kbd "RET") #'flan-break-activate)
    (define-key map (kbd "TAB") #'flan-break-activate)
    (define-key map "n" #'next-line)
    (define-key map "p" #'previous-line)
    (define-key map "t" #'flan-break-thread)
    (define-key map "v" #'flan-break-visit)
    (define-key map "e" #'flan-break-eval)
    (define-key map "r" #'flan-break-retry)
    (define-key map "c" #'flan-break-continue)
    (define-key map "s" #'flan-break-skip-frame)
    (define-key map "a" #'flan-break-abort)
    map)
  "Keymap for `flan-break-mode'.")

(define-derived-mode flan-break-mode special-mode "Flan Break"
  "Major mode for looking at a stopped Flan program, and sending it on."
  (setq-local revert-buffer-function (lambda (&rest _) (flan--show-thread flan--thread))
              header-line-format
              "0-9 restart  RET open  v source  e eval  r retry  c continue  a abort"))

(defun flan--current-stop ()
  "Return the stop of the current buffer's program."
  (or (flan--stop (flan--current-server))
      (user-error "The program is not stopped")))

(defun flan--current-thread ()
  "Return the thread shown in this buffer, or else the one that stopped."
  (let* ((stop (flan--current-stop))
         (id (or flan--thread (plist-get stop :thread))))
    (seq-find (lambda (thread) (eql (plist-get thread :id) id))
              (plist-get stop :threads))))

(defun flan--in-thread (&rest params)
  "Return PARAMS for a request about the current thread."
  `(:thread ,(plist-get (flan--current-thread) :id) ,@params))

(defun flan--insert-row (text &rest properties)
  "Insert TEXT as a line that has the text PROPERTIES."
  (insert (apply #'propertize (concat text "\n") properties)))

(defun flan--row-property (property)
  "Return the current line's PROPERTY."
  (get-text-property (line-beginning-position) property))

(defun flan--restart-text (restart)
  "Return the name, parameters and report of RESTART."
  (let ((params (mapconcat (lambda (param)
                             (concat (plist-get param :name) " " (plist-get param :type)))
                           (plist-get restart :params) " ")))
    (concat (propertize (plist-get restart :name) 'face 'font-lock-keyword-face)
            (unless (equal params "") (format " [%s]" params))
            (when-let* ((report (plist-get restart :report))) (concat "  " report)))))

(defun flan--frame-text (frame)
  "Return the name and location of FRAME."
  (concat (propertize (plist-get frame :name) 'face 'font-lock-function-name-face)
          (when-let* ((location (plist-get frame :location)))
            (propertize (format "  %s:%d"
                                (file-name-nondirectory (flan--location-file location))
                                (flan--location-line location))
                        'face 'shadow))))

(defun flan--thread-text (thread)
  "Return the name, state and location of THREAD."
  (concat (flan--frame-text thread) "  " (subst-char-in-string ?\n ?\s (plist-get thread :state))))

(defun flan--insert-notes (notes)
  "Insert a line for each of NOTES, which leads to its place if it has one."
  (seq-doseq (note notes)
    (let ((location (plist-get note :location)))
      (flan--insert-row (concat "  " (flan--link (plist-get note :message) location))
                        'flan-location location))))

(defun flan--insert-threads (threads)
  "Insert a line for each of THREADS, with a mark on the chosen one."
  (insert "Threads:\n")
  (seq-doseq (thread threads)
    (let ((id (plist-get thread :id)))
      (flan--insert-row
       (format "%s%2d: %s" (if (eql id flan--thread) "*" " ") id (flan--thread-text thread))
       'flan-thread id)))
  (insert "\n"))

(defun flan--draw-stop (server &optional thread)
  "Fill the break buffer with the stop of SERVER, and return that buffer.
Show the thread whose id is THREAD, by default the one that stopped."
  (with-current-buffer (get-buffer-create flan--break-buffer)
    (flan-break-mode)
    (let* ((stop (flan--stop server))
           (threads (plist-get stop :threads))
           (inhibit-read-only t))
      (setq flan--server server
            flan--thread (or thread (plist-get stop :thread)))
      (erase-buffer)
      (insert (propertize (plist-get stop :condition) 'face 'error) "\n")
      (flan--insert-notes (plist-get stop :notes))
      (insert "\n")
      (when (> (length threads) 1)
        (setq header-line-format (concat header-line-format "  t thread"))
        (flan--insert-threads threads))
      (insert "Restarts:\n")
      (seq-do-indexed (lambda (restart index)
                        (flan--insert-row (format "%3d: %s" index (flan--restart-text restart))
                                          'flan-restart index))
                      (plist-get (flan--current-thread) :restarts))
      (insert "\nFrames:\n")
      (save-excursion
        (seq-do-indexed (lambda (frame index)
                          (flan--insert-row (format "%3d: %s" index (flan--frame-text frame))
                                            'flan-frame index 'flan-depth 0))
                        (plist-get (flan--current-thread) :frames))))
    (current-buffer)))

(defun flan-break ()
  "Show the break buffer of the stopped program."
  (interactive)
  (flan--current-stop)
  (pop-to-buffer (flan--draw-stop (flan--current-server))))

;;;; Threads

(defun flan--show-thread (id)
  "Show the restarts and frames of the thread with this ID."
  (flan--current-stop)
  (pop-to-buffer (flan--draw-stop (flan--current-server) id)))

(defun flan-break-thread ()
  "Choose the thread whose restarts and frames are shown."
  (interactive)
  (let* ((stop (flan--current-stop))
         (choices (mapcar (lambda (thread)
                            (let ((id (plist-get thread :id)))
                              (cons (format "%d: %s" id (flan--thread-text thread)) id)))
                          (plist-get stop :threads)))
         (choice (completing-read "Thread: " choices nil t)))
    (unless (eq stop (flan--current-stop))
      (user-error "The program has since left that stop"))
    (flan--show-thread (alist-get choice choices flan--thread nil #'equal))))

;;;; Frames

(defun flan--insert-variables (variables)
  "Insert VARIABLES under the current line."
  (let ((frame (flan--row-property 'flan-frame))
        (depth (1+ (flan--row-property 'flan-depth)))
        (inhibit-read-only t))
    (save-excursion
      (forward-line)
      (seq-doseq (variable variables)
        (let ((children (append (plist-get variable :children) nil)))
          (flan--insert-row
           (concat (make-string (+ 3 (* 2 depth)) ?\s) (if children "+ " "  ")
                   (propertize (plist-get variable :name) 'face 'font-lock-variable-name-face)
                   " " (propertize (plist-get variable :type) 'face 'font-lock-type-face)
                   " = " (subst-char-in-string ?\n ?\s (plist-get variable :value)))
           'flan-frame frame 'flan-depth depth 'flan-children children))))))

(defun flan--close-row ()
  "Remove the lines under the current one, and return non-nil if there were any."
  (let ((depth (flan--row-property 'flan-depth)) (inhibit-read-only t))
    (save-excursion
      (forward-line)
      (let ((start (point)))
        (while (> (or (flan--row-property 'flan-depth) 0) depth)
          (forward-line))
        (prog1 (< start (point)) (delete-region start (point)))))))

(defun flan-break-activate ()
  "Act on the line at point.
Follow a link, invoke a restart, show a thread, or open or close a frame
or variable."
  (interactive)
  (let ((location (flan--row-property 'flan-location))
        (restart (flan--row-property 'flan-restart))
        (thread (flan--row-property 'flan-thread))
        (depth (flan--row-property 'flan-depth)))
    (cond (location (flan--visit location))
          (restart (flan--invoke-restart restart))
          (thread (flan--show-thread thread))
          ((not depth) (user-error "No thread, restart or frame here"))
          ((flan--close-row))
          ((> depth 0) (flan--insert-variables (flan--row-property 'flan-children)))
          (t (let ((locals (jsonrpc-request (flan--current-server) :flan/locals
                                            (flan--in-thread :frame (flan--frame-at-point)))))
               (if (seq-empty-p locals)
                   (message "This frame has no locals")
                 (flan--insert-variables locals)))))))

(defun flan--frame-at-point ()
  "Return the number of the frame at point, by default the innermost."
  (or (flan--row-property 'flan-frame) 0))

(defun flan-break-visit ()
  "Go to the source of the link or frame at point."
  (interactive)
  (let ((frame (elt (plist-get (flan--current-thread) :frames) (flan--frame-at-point))))
    (flan--visit (or (flan--row-property 'flan-location)
                     (plist-get frame :location)
                     (user-error "This frame has no source")))))

(defun flan-break-eval (code)
  "Evaluate CODE in the frame at point."
  (interactive (list (read-string (format "Evaluate in frame %d: " (flan--frame-at-point)))))
  (flan--evaluate (flan--in-thread :code code :frame (flan--frame-at-point))
                  (lambda (value) (message "=> %s" value))))

;;;; Restarts

(defun flan--invoke-restart (index)
  "Invoke the restart at INDEX in the list, asking for its arguments."
  (let* ((stop (flan--current-stop))
         (thread (flan--current-thread))
         (restart (or (nth index (append (plist-get thread :restarts) nil))
                      (user-error "There is no restart %d" index)))
         (args (mapcar (lambda (param)
                         (read-string (format "%s (%s): " (plist-get param :name)
                                              (plist-get param :type))))
                       (plist-get restart :params))))
    (unless (eq stop (flan--current-stop))
      (user-error "The program has since left that stop"))
    (flan--request :flan/invokeRestart
                   `(:name ,(plist-get restart :name) :index ,index :args ,(vconcat args)
                           :thread ,(plist-get thread :id)))))

(defun flan-break-digit ()
  "Invoke the restart whose number is the key just pressed."
  (interactive)
  (flan--invoke-restart (- last-command-event ?0)))

(defun flan-break-retry ()
  "Call the function of the frame at point again, with its newest code.
Away from any frame, retry the innermost call in your own code."
  (interactive)
  (let ((frame (flan--row-property 'flan-frame)))
    (flan--request :flan/invokeRestart
                   (apply #'flan--in-thread :name "retry-call" (and frame `(:frame ,frame))))))

(defun flan-break-continue ()
  "Go on after a pause or a breakpoint."
  (interactive)
  (flan--request :flan/invokeRestart (flan--in-thread :name "continue")))

(defun flan-break-skip-frame ()
  "Go on with the next iteration of the frame loop."
  (interactive)
  (flan--request :flan/invokeRestart (flan--in-thread :name "skip-frame")))

(defun flan-break-abort ()
  "Unwind main, and park the program."
  (interactive)
  (flan--request :flan/invokeRestart (flan--in-thread :name "abort")))

(defun flan--follow-stop (server method _params)
  "Open the break buffer if METHOD is a stop of SERVER, and close it afterwards."
  (let ((buffer (get-buffer flan--break-buffer)))
    (cond ((eq method 'flan/didStop)
           ;; Its keys act at once, so it must not take over from a user who is typing.
           (funcall (if (eq last-command 'self-insert-command) #'display-buffer #'pop-to-buffer)
                    (flan--draw-stop server)))
          ((and buffer
                (eq server (buffer-local-value 'flan--server buffer))
                (not (flan--stop server)))
           (quit-windows-on buffer t)))))

(add-hook 'flan-notification-functions #'flan--follow-stop)

(provide 'flan-break)
;;; flan-break.el ends here
